package main

import (
	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/locate"
)

// tunnelCommand is what other commands run in a server's pod, to reach its socket.
func tunnelCommand() *cobra.Command {
	var dir, stateDir string
	cmd := &cobra.Command{
		Use: locate.TunnelCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return admin.Local(dir, stateDir).Tunnel(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	addDirFlags(cmd.Flags(), &dir, &stateDir)
	return cmd
}
