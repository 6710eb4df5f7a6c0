//go:build linux

package main

import (
	"cmp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestEachCommandHasExamplesThatItAccepts(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Example == "" && !cmd.Hidden {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			if _, typed, isCommand := strings.Cut(line, "nestfs "); isCommand {
				typed, _, _ = strings.Cut(typed, "|")
				found, args, err := newRoot().Find(strings.Fields(typed))
				if err := cmp.Or(err, found.ParseFlags(args), found.ValidateArgs(found.Flags().Args())); err != nil {
					t.Errorf("%s: %v", line, err)
				}
			}
		}
		for _, below := range cmd.Commands() {
			check(below)
		}
	}
	check(newRoot())
}

func TestTheBinaryIsAKubectlPlugin(t *testing.T) {
	cmd := command("cp", "--help")
	cmd.Args[0] = "kubectl-nestfs"
	must.Contains(t, string(copytest.Pipe(t, nil, cmd)),
		"kubectl nestfs cp FROM... TO", "kubectl nestfs cp ./fixtures data:")
}
