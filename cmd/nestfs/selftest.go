//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/selftest"
)

// selfTestCommand is what helm test runs on a claim, as the image has no shell.
func selfTestCommand() *cobra.Command {
	return timed(2*time.Minute, &cobra.Command{
		Use: "self-test DIRECTORY", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := selftest.Run(cmd.Context(), args[0])
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "The claim took a write, a read and a lock.")
			}
			return err
		},
	})
}
