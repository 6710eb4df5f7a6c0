package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
)

func cpCommand() *cobra.Command {
	var c copier
	cmd := c.command(&cobra.Command{
		Use: "cp FROM TO", Short: "Copy files into or out of a claim, with no pod and no mount",
		Long: `It copies a file or a directory, as cp -a would. Each side is a local path, [NAMESPACE/]CLAIM:PATH,
nfs://HOST[:PORT]/PATH, or - for a tar stream.`,
		Example: `# into the claim data, as the directory fixtures
nestfs cp ./fixtures data:
# only what is in it, for the user that a pod runs as
nestfs cp ./fixtures/. data: --chown 999:999
# out of a claim in the namespace shop
nestfs cp shop/db:logs/today.log .
tar -c src | nestfs cp - data:unpacked
nestfs cp nfs://127.0.0.1/reports ./reports`,
	}, func(ctx context.Context, args []string) error {
		from, fromErr := sides.Parse(args[0])
		to, toErr := sides.Parse(args[1])
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		} else if !from.IsRemote() && !to.IsRemote() {
			return errors.New("neither side is a claim or a server; a claim needs a colon, as in CLAIM:PATH")
		}
		return c.Run(ctx, from, to)
	})
	cmd.Flags().StringVar(&c.chown, "chown", "", "give every file this `UID[:GID]`")
	return cmd
}
