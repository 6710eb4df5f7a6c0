//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/provisioner/node"
)

func nodeCommand() *cobra.Command {
	var (
		c        cluster
		config   = node.Config{Version: versionString()}
		statd    bool
		logLevel string
	)
	cmd := &cobra.Command{
		Use: "node", Short: "Run the node agent: Block volumes, and the stand-in for statd", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.NodeName == "" {
				return errors.New("--node-name is missing; give the Node's name, which need not be the host's")
			} else if !statd {
				config.RunDir = ""
			}
			if config.Logger, err = newLogger(logLevel); err != nil {
				return err
			}
			if config.Client, config.Namespace, err = c.connect(commandTimeout); err != nil {
				config.Client = nil
				config.Logger.Info("doctor will not hear from this agent", "error", err)
			}
			return node.Run(cmd.Context(), config)
		},
	}
	flags := cmd.Flags()
	c.addFlags(flags)
	addLogFlag(flags, &logLevel)
	flags.StringVar(&config.NodeName, "node-name", "", "the `name` of this Node")
	flags.StringVar(&config.KubeletDir, "kubelet-dir", "/var/lib/kubelet", "kubelet's root `directory`")
	flags.StringVar(&config.RunDir, "run-dir", "/run/nestfs", "a `directory` that is emptied when the node restarts")
	flags.BoolVar(&statd, "statd", true, "stand in for the port mapper and statd where the node runs none")
	cmd.AddCommand(unmountCommand())
	return cmd
}

func unmountCommand() *cobra.Command {
	var server string
	cmd := &cobra.Command{
		Use: "unmount --server ADDRESS", Short: "Free this node's hung mounts of a server that is gone; unwritten data is lost", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := netip.ParseAddr(server); err != nil {
				return fmt.Errorf("--server is %q; give the IP address that the PVs name", server)
			}
			freed, err := node.Unmount(cmd.Context(), server)
			fmt.Fprintf(cmd.OutOrStdout(), "Freed %d mounts of %s\n", len(freed), server)
			return err
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "the server's IP `address`")
	return cmd
}
