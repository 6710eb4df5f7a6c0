package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

func restoreCommand() *cobra.Command {
	var c copier
	var overwrite bool
	cmd := c.command(&cobra.Command{
		Use:     "restore [NAMESPACE/]CLAIM FILE",
		Short:   "Fill an empty claim from a tar file, or from standard input for -",
		Example: "nestfs restore data data.tar.gz\nnestfs restore shop/db db.tar --overwrite",
	}, func(ctx context.Context, args []string) error {
		claim, err := sides.ParseClaim(args[0])
		if err != nil {
			return err
		}
		if args[1] != "-" {
			f, err := os.Open(args[1])
			if err != nil {
				return fmt.Errorf("%w; the claim comes first, and then the file", err)
			}
			defer f.Close()
			if overwrite {
				if err := checkArchive(ctx, &c.Job, f); err != nil {
					return fmt.Errorf("%s is not whole, so nothing was restored: %w", args[1], err)
				}
			}
			c.In = f
		}
		c.Restoring, c.MustBeEmpty = true, !overwrite
		return c.Run(ctx, sides.Tar, claim)
	})
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "accept a claim that is not empty; its other files stay")
	return cmd
}

// checkArchive finds damage before anything is replaced, if the file can be read twice.
func checkArchive(ctx context.Context, job *transfer.Job, f *os.File) error {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return job.CheckTar(ctx, io.NewSectionReader(f, 0, info.Size()))
}
