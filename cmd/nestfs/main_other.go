//go:build !linux

package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/provisioner/finding"
)

var errNeedsLinux = errors.New("this needs Linux; run it there, or in the nestfs image")

func linuxCommands() (commands []*cobra.Command) {
	for _, name := range []string{"serve", "mount", "node", "block"} {
		commands = append(commands, &cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return errNeedsLinux },
		})
	}
	return commands
}

func serveAsGanesha(context.Context, []string) error { return errNeedsLinux }

func (o *doctorOptions) examineHere(_ context.Context, hasCluster bool) ([]finding.Finding, error) {
	if o.server != "" || o.nodeName != "" {
		return nil, errNeedsLinux
	}
	if !hasCluster {
		return nil, cluster.ErrNone
	}
	return nil, nil
}
