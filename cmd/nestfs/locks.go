//go:build linux

package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/status"
	"github.com/nestfs/nestfs/nfsserver"
)

func locksCommand() *cobra.Command {
	var l location
	var o output
	cmd := &cobra.Command{
		Use: "locks", Short: "Show who holds which locks, or free a dead client's", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			locks, err := ask[[]nfsserver.Lock](cmd.Context(), l, http.MethodGet, "/locks", nil)
			if err != nil {
				return err
			}
			return printList(cmd.OutOrStdout(), o, locks, "VOLUME FILE CLIENT OWNER LOCK", func(l nfsserver.Lock) []string {
				return []string{l.Volume, cmp.Or(l.Path, "?"), l.Client, fmt.Sprint(l.Owner), status.Range(l)}
			})
		},
	}
	l.addFlags(cmd.PersistentFlags())
	o.addFlag(cmd.Flags())
	cmd.AddCommand(&cobra.Command{
		Use: "release CLIENT", Short: "Free all locks of a client that is dead; a live one is not told", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			n, err := ask[int](cmd.Context(), l, http.MethodPost, "/locks/release", url.Values{"client": {args[0]}})
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Freed %d locks of %s\n", n, args[0])
			}
			return err
		},
	})
	return cmd
}
