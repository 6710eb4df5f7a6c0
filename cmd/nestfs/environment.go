package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const variablePrefix = "NESTFS_"

// Kubernetes gives a pod variables for each Service in its namespace, and ours are often named nestfs.
var (
	serviceVariable = regexp.MustCompile(`_SERVICE_(HOST|PORT(_.+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_.+)?$`)
	serviceValue    = regexp.MustCompile(`^(tcp|udp|sctp)://`)
)

func variableFor(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func takesVariable(f *pflag.Flag) bool { return f.Name != "help" && f.Name != "version" }

// applyEnvironment sets each flag that was not given from NESTFS_<FLAG>, and warns of variables that no flag has.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	for _, warning := range strayVariables(os.Environ(), variablesOf(newRoot())) {
		warn(warning)
	}
	flags.VisitAll(func(f *pflag.Flag) {
		name := variableFor(f.Name)
		value := os.Getenv(name)
		if value == "" || f.Changed || !takesVariable(f) || serviceValue.MatchString(value) {
			return
		}
		if setErr := flags.Set(f.Name, value); setErr != nil && err == nil {
			err = fmt.Errorf("%s: %w", name, setErr)
		}
	})
	return err
}

// variablesOf returns the variables of a command and of all below it. Commands
// share an environment, so one command's variable is no mistake in another's.
func variablesOf(cmd *cobra.Command) (names []string) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if takesVariable(f) {
			names = append(names, variableFor(f.Name))
		}
	})
	for _, below := range cmd.Commands() {
		names = append(names, variablesOf(below)...)
	}
	return names
}

// strayVariables returns a warning for each variable that looks like ours and is not.
func strayVariables(environment, known []string) (warnings []string) {
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		looksOurs := value != "" && strings.HasPrefix(strings.ToUpper(name), variablePrefix)
		describesService := serviceVariable.MatchString(name) || serviceValue.MatchString(value)
		if !looksOurs || describesService || slices.Contains(known, name) {
			continue
		}
		advice := "variables are named after the flags that --help lists"
		if i := slices.IndexFunc(known, func(k string) bool { return letters(k) == letters(name) }); i >= 0 {
			advice = "did you mean " + known[i] + "?"
		}
		warnings = append(warnings, name+" is ignored; "+advice)
	}
	return warnings
}

func letters(name string) string {
	return strings.NewReplacer("_", "", "-", "").Replace(strings.ToUpper(name))
}
