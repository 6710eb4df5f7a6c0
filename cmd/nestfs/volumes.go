//go:build linux

package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/status"
	"github.com/nestfs/nestfs/provisioner"
)

func volumesCommand() *cobra.Command {
	var l location
	var o output
	cmd := &cobra.Command{
		Use: "volumes", Short: "List this server's volumes, restore one, or purge one", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			volumes, err := ask[[]provisioner.Volume](cmd.Context(), l, http.MethodGet, "/volumes", nil)
			if err != nil {
				return err
			}
			return printList(cmd.OutOrStdout(), o, volumes, "VOLUME STATE CLAIM MODE SIZE USED", func(v provisioner.Volume) []string {
				mode, size := "Filesystem", "-"
				if v.Block {
					mode = "Block"
				}
				if v.Size > 0 {
					size = status.Bytes(v.Size)
				}
				return []string{v.Name, string(v.State), cmp.Or(v.Claim, "-"), mode, size, status.Bytes(v.Used)}
			})
		},
	}
	l.addFlags(cmd.PersistentFlags())
	o.addFlag(cmd.Flags())
	cmd.AddCommand(&cobra.Command{
		Use: "restore VOLUME NAMESPACE/CLAIM", Args: cobra.ExactArgs(2),
		Short: "Reserve a retained, archived or orphaned volume for a new claim, and print that claim for kubectl apply",
		RunE: func(cmd *cobra.Command, args []string) error {
			claim, err := ask[corev1.PersistentVolumeClaim](cmd.Context(), l, http.MethodPost, "/volumes/restore", url.Values{"volume": {args[0]}, "claim": {args[1]}})
			if err != nil {
				return err
			}
			manifest, err := yaml.Marshal(claim)
			fmt.Fprintf(cmd.OutOrStdout(), "# Pipe this to: kubectl apply -f -\n%s", manifest)
			return err
		},
	}, &cobra.Command{
		Use: "purge VOLUME", Short: "Delete a volume that no claim has, with its data and its PV", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := ask[struct{}](cmd.Context(), l, http.MethodPost, "/volumes/purge", url.Values{"volume": {args[0]}})
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "Purged", args[0])
			}
			return err
		},
	})
	return cmd
}
