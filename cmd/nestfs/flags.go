package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
)

const (
	defaultDir     = "./data"
	variablePrefix = "NESTFS_"
)

func addDirFlags(flags *pflag.FlagSet, dir, stateDir *string) {
	flags.StringVar(dir, "dir", defaultDir, "the data `directory`, which the image sets to /export")
	flags.StringVar(stateDir, "state-dir", "", "the `directory` for the server's own records (default DIR/.nestfs)")
}

func addClusterFlags(flags *pflag.FlagSet, c *cluster.Config) {
	c.UserAgent = "nestfs/" + versionString()
	flags.StringVar(&c.Kubeconfig, "kubeconfig", "",
		"the cluster's kubeconfig `file` (default: as kubectl finds it, or else the pod's)")
	flags.StringVar(&c.Context, "context", "", "the `name` of a context in the kubeconfig (default: its current one)")
}

func addClaimFlags(flags *pflag.FlagSet, c *sides.Claims) {
	addClusterFlags(flags, &c.Cluster)
	flags.StringVarP(&c.Namespace, "namespace", "n", "",
		"the `namespace` of a claim that names none (default: the context's)")
}

func addSearchFlags(flags *pflag.FlagSet, s *admin.Search) {
	s.OnlyLocal = func() bool { return flags.Changed("dir") || flags.Changed("state-dir") }
	addDirFlags(flags, &s.Dir, &s.StateDir)
	addClusterFlags(flags, &s.Cluster)
	flags.StringVarP(&s.Namespace, "namespace", "n", "", "only the servers in this `namespace` (default: all)")
}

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

// warn tells of what is passed over, where there is no log.
func warn(message string) { fmt.Fprintln(os.Stderr, "nestfs: warning:", message) }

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
