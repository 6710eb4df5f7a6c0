//go:build linux

package blockmap

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const formatTimeout = 10 * time.Minute

// MountOptions are the terms on which a device is mounted.
type MountOptions struct {
	// Type is found from the device if it is ext4, XFS or btrfs. For a new
	// file system it is ext4 by default.
	Type     string
	ReadOnly bool
	// Data holds options of the file system's own, comma-separated.
	Data string
	// Format runs this machine's mkfs if every byte of the device is zero. Once
	// it has begun, it gets ten minutes whatever the context says.
	Format bool
}

// Mount mounts a device's file system on a directory, which is made if need be.
func Mount(ctx context.Context, device, dir string, o MountOptions) error {
	d, err := Stat(device)
	if err != nil {
		return err
	}
	return failed("mount "+device+" on", dir, mount(ctx, d, dir, o))
}

func mount(ctx context.Context, d Device, dir string, o MountOptions) error {
	path, err := d.Path()
	if err != nil {
		return err
	}
	dev, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dev.Close()
	// Callers take turns, or two could both find the device blank.
	err = poll(ctx, func() (bool, error) {
		return unix.Flock(int(dev.Fd()), unix.LOCK_EX|unix.LOCK_NB) != unix.EWOULDBLOCK, nil
	})
	if err != nil {
		return fmt.Errorf("%w by another program that has locked it; try again", ErrBusy)
	}
	if mounted, _ := mountinfo.Mounted(dir); mounted {
		if !d.mountedOn(dir) {
			return fmt.Errorf("%w by another mount; unmount that first", ErrBusy)
		}
		return nil
	}
	found, blank, err := probe(ctx, dev, o.Format)
	switch {
	case err != nil:
		return err
	case blank && (!o.Format || o.ReadOnly):
		return errBlank
	case blank:
		found = cmp.Or(o.Type, "ext4")
		if err := format(ctx, path, found); err != nil {
			return err
		}
	case found == "" && o.Type == "":
		return errNotBlank
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	var flags uintptr
	if o.ReadOnly || d.ReadOnly {
		flags = unix.MS_RDONLY
	}
	err = unix.Mount(path, dir, cmp.Or(o.Type, found), flags, o.Data)
	switch {
	case err == unix.EINVAL && found == "":
		return errNotBlank
	case err == unix.EINVAL:
		return fmt.Errorf("the kernel refuses this %s file system or its options; see dmesg", found)
	case err == unix.ENODEV:
		return fmt.Errorf("this kernel has no %s; load its module on the host", cmp.Or(o.Type, found))
	}
	return err
}

// format has a deadline of its own, since half a file system is neither blank nor of use.
func format(ctx context.Context, path, kind string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), formatTimeout)
	defer cancel()
	if out, err := exec.CommandContext(ctx, "mkfs."+kind, path).CombinedOutput(); err != nil {
		return fmt.Errorf("run mkfs.%s: %w: %s", kind, err, strings.Join(strings.Fields(string(out)), " "))
	}
	return nil
}

func (d Device) mountedOn(dir string) bool {
	var st unix.Stat_t
	if err := unix.Stat(dir, &st); err != nil {
		return false
	}
	if uint64(st.Dev) == d.number() {
		return true
	}
	// btrfs shows a device number of its own making.
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(dir))
	if len(mounts) == 0 {
		return false
	}
	source, err := Stat(mounts[0].Source)
	return err == nil && source.Name == d.Name
}

var signatures = []struct {
	name   string
	offset int
	magic  string
}{{"xfs", 0, "XFSB"}, {"ext4", 0x438, "\x53\xef"}, {"btrfs", 0x10040, "_BHRfS_M"}}

// probe names the file system on a device, or says whether the device is blank:
// all of it if thorough is set, and otherwise its start. No list of signatures
// is complete, so nothing less than all zeros counts.
func probe(ctx context.Context, dev io.Reader, thorough bool) (name string, blank bool, err error) {
	buf, zeros := make([]byte, 1<<20), make([]byte, 1<<20)
	for first := true; first || thorough; first = false {
		n, err := io.ReadFull(dev, buf)
		if err == io.EOF && !first {
			break
		}
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return "", false, fmt.Errorf("read the device: %w", err)
		}
		if ctx.Err() != nil {
			return "", false, fmt.Errorf("make sure that the device is blank; allow more time: %w", ctx.Err())
		}
		for _, s := range signatures {
			if first && bytes.HasPrefix(buf[s.offset:], []byte(s.magic)) {
				return s.name, false, nil
			}
		}
		if !bytes.Equal(buf[:n], zeros[:n]) {
			return "", false, nil
		}
	}
	return "", true, nil
}
