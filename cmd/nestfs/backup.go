package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/nfsserver/statefile"
)

func backupCommand() *cobra.Command {
	c := copier{Copy: sides.Copy{Instant: true}}
	return c.command(&cobra.Command{
		Use:     "backup [NAMESPACE/]CLAIM FILE",
		Short:   "Write a claim, as it is at one instant, to a tar file, or to standard output for -",
		Example: "nestfs backup data data.tar.gz\nnestfs backup shop/db - | tar -t",
	}, func(ctx context.Context, args []string) error {
		claim, err := sides.ParseClaim(args[0])
		switch {
		case err != nil:
			return err
		case !claim.IsClaim():
			return errors.New("only a claim can be copied at one instant; use nestfs cp")
		case args[1] == "-":
			return c.Run(ctx, claim, sides.Tar)
		}
		return writeWhole(args[1], func(w io.Writer) error {
			c.Out = w
			return c.Run(ctx, claim, sides.Tar)
		})
	})
}

// writeWhole replaces a file only once write has succeeded. It compresses if the name says so.
func writeWhole(name string, write func(io.Writer) error) error {
	if old, err := os.Lstat(name); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name one, or - for standard output", name)
	}
	return statefile.Replace(name, statefile.UserFile, func(w io.Writer) error {
		if !strings.HasSuffix(name, ".gz") && !strings.HasSuffix(name, ".tgz") {
			return write(w)
		}
		compressed := gzip.NewWriter(w)
		return cmp.Or(write(compressed), compressed.Close())
	})
}
