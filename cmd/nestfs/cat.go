package main

import (
	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
)

func catCommand() *cobra.Command {
	var where sides.Claims
	cmd := &cobra.Command{
		Use:   "cat [NAMESPACE/]CLAIM:PATH...",
		Short: "Print files of a claim, with no pod and no mount",
		Long: `A path may also be nfs://HOST[:PORT]/PATH. Its last name may have the wildcards *, ? and [].
A file is printed up to the length that it has at the start. Symbolic links are not followed.`,
		Example: "nestfs cat data:config.yaml\nnestfs cat 'shop/db:logs/*.log' | grep ERROR",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := sides.ParseRemote(args)
			if err != nil {
				return err
			}
			return lastFailure(where.Cat(cmd.Context(), files, cmd.OutOrStdout()))
		},
	}
	addClaimFlags(cmd.Flags(), &where)
	return cmd
}
