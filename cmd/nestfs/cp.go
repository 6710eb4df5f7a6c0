package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
)

func cpCommand() *cobra.Command {
	var c copier
	cmd := c.command(&cobra.Command{
		Use: "cp FROM... TO", Short: "Copy files into or out of a claim, with no pod and no mount",
		Long: `It copies files and directories as cp -a would, so -a, -f, -p, -r and -R change nothing. Each side is
a local path, [NAMESPACE/]CLAIM:PATH, nfs://HOST[:PORT]/PATH, or - for a tar stream. Several sources go into
a directory. The last name of a source may have the wildcards *, ? and [].`,
		Example: `# into the claim data, as the directory fixtures
nestfs cp ./fixtures data:
# only what is in it, for the user that a pod runs as
nestfs cp ./fixtures/. data: --chown 999:999
# out of a claim in the namespace shop
nestfs cp shop/db:logs/today.log .
nestfs cp 'shop/db:logs/*.log' .
# into a directory that may not exist yet
nestfs cp *.xml data:etc/app/ --mkpath
tar -c src | nestfs cp - data:unpacked
nestfs cp nfs://127.0.0.1/reports ./reports`,
	}, func(ctx context.Context, args []string) error {
		from, to, err := parseSides(args)
		if err != nil {
			return err
		}
		err = c.RunAll(ctx, from, to)
		if errors.Is(err, sides.ErrNoDirectory) {
			return fmt.Errorf("%w; check its name, or pass --mkpath to make it", err)
		}
		return err
	})
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) < 2 {
			return errors.New("name a source and a destination, as in cp FILE CLAIM: or cp CLAIM:FILE ./")
		}
		return nil
	}
	cmd.Flags().StringVar(&c.chown, "chown", "", "give every file this `UID[:GID]`")
	cmd.Flags().BoolVar(&c.MakePath, "mkpath", false,
		"make the directories that lead to TO, and TO too if it ends in / or takes several sources")
	// People type these from habit. A letter needs a long name of its own.
	for letter, name := range map[string]string{
		"a": "archive", "f": "force", "p": "preserve", "r": "recursive", "R": "recurse",
	} {
		cmd.Flags().BoolP(name, letter, false, "")
		cmd.Flags().Lookup(name).Hidden = true
	}
	return cmd
}

func parseSides(args []string) (from []sides.Side, to sides.Side, _ error) {
	all := make([]sides.Side, len(args))
	for i, text := range args {
		var err error
		if all[i], err = sides.Parse(text); err != nil {
			return nil, to, err
		}
	}
	if !slices.ContainsFunc(all, sides.Side.IsRemote) {
		return nil, to, errors.New("neither side is a claim or a server; a claim needs a colon, " +
			"as in CLAIM: for its top or CLAIM:PATH")
	}
	return all[:len(all)-1], all[len(all)-1], nil
}
