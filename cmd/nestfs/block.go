//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nestfs/nestfs/blockmap"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/units"
)

func blockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "block", Short: "Attach, find, map and mount block devices, with no udev or losetup", Args: cobra.NoArgs,
		Long:    "A loop device is a block device whose data is a file. Each step can be repeated.",
		Example: "nestfs block attach disk.img\nnestfs block list",
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(attachCommand(), listCommand(), findCommand(), mountCommand(),
		timed(10*time.Second, &cobra.Command{
			Use: "detach FILE|DEVICE", Short: "Detach a file's loop devices, or one device", Args: cobra.ExactArgs(1),
			Long:    "Another program's device is refused, unless its file does not answer.",
			Example: "nestfs block detach disk.img\nnestfs block detach /dev/loop3",
			RunE:    func(cmd *cobra.Command, args []string) error { return detach(cmd.Context(), args[0]) },
		}),
		timed(time.Minute, &cobra.Command{
			Use: "grow FILE", Short: "Make a file's loop devices as large as the file", Args: cobra.ExactArgs(1),
			Example: "truncate -s 2G disk.img && nestfs block grow disk.img",
			RunE: func(cmd *cobra.Command, args []string) error {
				loops, err := blockmap.Grow(cmd.Context(), args[0])
				if err == nil && len(loops) == 0 {
					return fmt.Errorf("%s is not attached; attach it first", args[0])
				}
				return err
			},
		}),
		&cobra.Command{
			Use: "map DEVICE PATH", Short: "Make a device appear at a path", Args: cobra.ExactArgs(2),
			Example: "nestfs block map /dev/loop3 /run/disk0",
			RunE:    func(_ *cobra.Command, args []string) error { return blockmap.Map(args[0], args[1]) },
		},
		&cobra.Command{
			Use: "unmap PATH", Short: "Undo map or mount", Example: "nestfs block unmap /mnt", Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error { return blockmap.Unmap(args[0]) },
		})
	return cmd
}

// timed gives a command a --timeout, which ends its context.
func timed(timeout time.Duration, cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		cmd.SetContext(ctx)
		return run(cmd, args)
	}
	cmd.Flags().DurationVar(&timeout, "timeout", timeout, "how long to wait")
	return cmd
}

func printPath(cmd *cobra.Command, d blockmap.Device, err error) error {
	if err != nil {
		return err
	}
	path, err := d.Path()
	if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), path)
	}
	return err
}

func attachCommand() *cobra.Command {
	var o blockmap.AttachOptions
	cmd := timed(time.Minute, &cobra.Command{
		Use: "attach FILE", Short: "Attach a file to a loop device, and print the device", Args: cobra.ExactArgs(1),
		Example: "nestfs block attach disk.img --read-only",
		RunE: func(cmd *cobra.Command, args []string) error {
			l, err := blockmap.Attach(cmd.Context(), args[0], o)
			return printPath(cmd, l.Device, err)
		},
	})
	cmd.Flags().BoolVar(&o.ReadOnly, "read-only", false, "make the device read-only")
	cmd.Flags().BoolVar(&o.DirectIO, "direct-io", false, "bypass the page cache for the file")
	cmd.Flags().StringVar(&o.Tag, "tag", "", "`text` for list to show")
	return cmd
}

// detach leaves other programs' devices alone. One whose file does not answer
// may be anyone's, but is of no use to them either.
func detach(ctx context.Context, path string) error {
	device, err := blockmap.Stat(path)
	if errors.Is(err, blockmap.ErrNotDevice) {
		loops, err := blockmap.LoopsOf(ctx, path)
		for _, l := range loops {
			err = errors.Join(err, blockmap.Detach(ctx, l))
		}
		return err
	}
	missing := errors.Is(err, blockmap.ErrMissing)
	if err != nil && !missing {
		return err
	}
	all, err := blockmap.Tagged(ctx)
	absolute, _ := filepath.Abs(path)
	for _, l := range all {
		// The file may have been deleted, or the device may have no file in /dev.
		named := l.Name == device.Name || missing && (absolute == "/dev/"+l.Name || absolute == l.File && l.Ours)
		if named && !l.Ours && !l.Unresponsive {
			return fmt.Errorf("detach %s: %w, and holds %s; use losetup -d if you mean it",
				path, blockmap.ErrForeign, l.File)
		}
		if named {
			err = errors.Join(err, blockmap.Detach(ctx, l.Loop))
		}
	}
	return err
}

func listCommand() *cobra.Command {
	var o output
	cmd := &cobra.Command{
		Use: "list", Short: "List our loop devices, and any whose file does not answer", Args: cobra.NoArgs,
		Example: "nestfs block list -o json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			loops, err := blockmap.Tagged(cmd.Context())
			if err != nil {
				return err
			}
			loops = slices.DeleteFunc(loops, func(l blockmap.TaggedLoop) bool { return !l.Ours && !l.Unresponsive })
			return printList(cmd.OutOrStdout(), o, loops, "DEVICE SIZE READ-ONLY DIRECT-IO TAG FILE", loopRow)
		},
	}
	o.addFlag(cmd.Flags())
	return cmd
}

func loopRow(l blockmap.TaggedLoop) []string {
	tag := cmp.Or(l.Tag, "-")
	if l.Unresponsive {
		tag = "(no answer)"
	}
	return []string{"/dev/" + l.Name, units.Bytes(l.Size), fmt.Sprint(l.ReadOnly), fmt.Sprint(l.DirectIO), tag, l.File}
}

func findCommand() *cobra.Command {
	var q blockmap.Query
	var file string
	cmd := timed(30*time.Second, &cobra.Command{
		Use: "find", Short: "Wait for a device, make its device file, and print that", Args: cobra.ExactArgs(0),
		Example: "nestfs block find --serial disk0 --timeout 1m",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (file == "") == (q == blockmap.Query{}) {
				return errors.New("give exactly one of --serial, --id, --number and --file")
			}
			if file == "" {
				d, err := blockmap.Find(cmd.Context(), q)
				return printPath(cmd, d, err)
			}
			l, err := awaitLoop(cmd.Context(), file)
			return printPath(cmd, l.Device, err)
		},
	})
	cmd.Flags().StringVar(&q.Serial, "serial", "", "the disk's serial `number`, whole or cut to 20 characters")
	cmd.Flags().StringVar(&q.ID, "id", "", "the `name` that it would have in /dev/disk/by-id")
	cmd.Flags().StringVar(&q.Number, "number", "", "its `major:minor`")
	cmd.Flags().StringVar(&file, "file", "", "the `file` that was attached")
	return cmd
}

func awaitLoop(ctx context.Context, file string) (blockmap.Loop, error) {
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		return blockmap.Loop{}, fmt.Errorf("find %s: %w", file, blockmap.ErrDirectory)
	}
	var loops []blockmap.Loop
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (_ bool, err error) {
		loops, err = blockmap.LoopsOf(context.WithoutCancel(ctx), file)
		return len(loops) > 0, err
	})
	if err == nil {
		return loops[0], nil
	} else if err == ctx.Err() {
		err = fmt.Errorf("%s is not attached; run nestfs block attach", file)
	}
	return blockmap.Loop{}, err
}

func mountCommand() *cobra.Command {
	var o blockmap.MountOptions
	cmd := timed(10*time.Minute, &cobra.Command{
		Use: "mount DEVICE DIRECTORY", Short: "Mount a device's file system", Args: cobra.ExactArgs(2),
		Example: "nestfs block mount /dev/loop3 /mnt --type ext4 --format",
		RunE: func(cmd *cobra.Command, args []string) error {
			return blockmap.Mount(cmd.Context(), args[0], args[1], o)
		},
	})
	cmd.Flags().StringVar(&o.Type, "type", "",
		"the file system's `type` (default: what is there, or ext4 for a new one)")
	cmd.Flags().StringVar(&o.Data, "options", "", "the file system's own `options`, comma-separated")
	cmd.Flags().BoolVar(&o.ReadOnly, "read-only", false, "mount it read-only")
	cmd.Flags().BoolVar(&o.Format, "format", false, "run mkfs first if the whole device is zeros")
	return cmd
}
