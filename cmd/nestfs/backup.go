package main

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

var tarSide = side{text: "-"}

func backupCommand() *cobra.Command {
	const short = "Write a claim, as it is at one instant, to a tar file, or to standard output for -"
	return newCopyCommand("backup [NAMESPACE/]CLAIM FILE", short, func(c *copyCommand, args []string) error {
		claim, err := parseClaim(args[0])
		if err != nil {
			return err
		} else if claim.claim == "" {
			return errors.New("only a claim can be copied at one instant; use nestfs cp")
		}
		c.instant, c.job.StillSource = true, true
		if args[1] == "-" {
			return c.copy(claim, tarSide)
		}
		return writeWhole(args[1], func(w io.Writer) error {
			c.SetOut(w)
			return c.copy(claim, tarSide)
		})
	}).Command
}

// writeWhole replaces a file only once write has succeeded. It compresses if the name says so.
func writeWhole(name string, write func(io.Writer) error) error {
	if old, err := os.Lstat(name); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name one, or - for standard output", name)
	}
	f, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*.part")
	if err != nil {
		return fmt.Errorf("write %s: %w", name, withoutPath(err))
	}
	defer os.Remove(f.Name())
	if strings.HasSuffix(name, ".gz") || strings.HasSuffix(name, ".tgz") {
		compressed := gzip.NewWriter(f)
		err = cmp.Or(write(compressed), compressed.Close())
	} else {
		err = write(f)
	}
	if err := cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), name); err != nil {
		return err
	}
	return transfer.SyncDirectory(filepath.Dir(name))
}

func restoreCommand() *cobra.Command {
	const short = "Fill an empty claim from a tar file, or from standard input for -"
	var overwrite bool
	c := newCopyCommand("restore [NAMESPACE/]CLAIM FILE", short, func(c *copyCommand, args []string) error {
		claim, err := parseClaim(args[0])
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
				if err := c.checkArchive(f); err != nil {
					return fmt.Errorf("%s is not whole, so nothing was restored: %w", args[1], err)
				}
			}
			c.SetIn(f)
		}
		c.restoring, c.mustBeEmpty = true, !overwrite
		return c.copy(tarSide, claim)
	})
	c.Flags().BoolVar(&overwrite, "overwrite", false, "accept a claim that is not empty; its other files stay")
	return c.Command
}

// checkArchive finds damage before anything is replaced, if the file can be read twice.
func (c *copyCommand) checkArchive(f *os.File) error {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return c.job.CheckTar(c.Context(), io.NewSectionReader(f, 0, info.Size()))
}
