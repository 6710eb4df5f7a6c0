package main

import (
	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
)

func rmCommand() *cobra.Command {
	var where sides.Claims
	var r sides.Removal
	cmd := &cobra.Command{
		Use:   "rm [NAMESPACE/]CLAIM:PATH...",
		Short: "Remove files from a claim, with no pod and no mount",
		Long: `A path may also be nfs://HOST[:PORT]/PATH. DIR/. is what is in DIR. A symbolic link is removed,
and never followed. Wildcards are not expanded.`,
		Example: `nestfs rm data:core data:dump.sql
nestfs rm -r shop/db:logs/old
# all that is in the claim data
nestfs rm -r --all data:`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := sides.ParseRemote(args)
			if err != nil {
				return err
			}
			return lastFailure(where.Remove(cmd.Context(), paths, r, warn))
		},
	}
	addClaimFlags(cmd.Flags(), &where)
	cmd.Flags().BoolVarP(&r.Recursive, "recursive", "r", false, "remove directories, with all that is in them")
	cmd.Flags().BoolVarP(&r.Force, "force", "f", false, "pass over a path that does not exist")
	cmd.Flags().BoolVar(&r.All, "all", false, "with -r, allow a whole claim to be emptied")
	return cmd
}
