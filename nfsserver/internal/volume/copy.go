//go:build linux

package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/wait"
)

// maxCopyDepth bounds the descriptors that a copy holds.
const maxCopyDepth = 256

// Copied says how far a copy has come.
type Copied struct {
	// Instant is the moment that the copy shows.
	Instant time.Time
	// Files and Bytes have been copied. Used is what they would count for in a volume.
	Files, Bytes, Used int64
}

// A copier makes a capture into a directory tree.
type copier struct {
	*capture
	Copied
	call     Call
	progress func(Copied)
}

// CopyTo makes a new directory on the same disk that holds the volume as it is
// at one instant, while changes go on. It uses the path dir+".scratch" meanwhile.
// After a failure the caller removes dir. Progress, if it is not nil, is called
// after each step. The volume must stay open.
func (v *Volume) CopyTo(ctx context.Context, dir string, progress func(Copied)) (Copied, error) {
	s, err := newScratch(dir + ".scratch")
	if err != nil {
		return Copied{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	c := &copier{
		capture: &capture{volume: v, scratch: s, ctx: ctx, fail: fail},
		call:    v.Enter(Terms{Self: true}), progress: progress,
	}
	err = c.begin(ctx)
	if err == nil {
		c.Instant = c.instant
		err = c.copy(inode.Root, unix.AT_FDCWD, dir, 0)
		c.end()
	}
	// A change may have failed to save something after the last step looked.
	err = cmp.Or(context.Cause(ctx), err)
	removeErr := s.remove()
	if err := cmp.Or(err, removeErr); err != nil {
		return c.Copied, err
	}
	return c.Copied, syncDisk(filepath.Dir(dir))
}

func syncDisk(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

// step reports progress, and whether the copy has to end.
func (c *copier) step() error {
	if c.progress != nil {
		c.progress(c.Copied)
	}
	return context.Cause(c.ctx)
}

// copy gives a file's original a name in the copy.
func (c *copier) copy(ref inode.Ref, toDir int, name string, depth int) error {
	if err := cmp.Or(c.step(), c.scratch.checkRoom(0)); err != nil {
		return err
	}
	o := c.original(ref)
	if o == nil {
		return nil // it was moved or linked directly on the disk
	}
	f, err := c.open(ref)
	if err == nil {
		defer f.release()
		err = o.saveAttrs(f)
	}
	if err != nil && err != unix.ESTALE {
		return fmt.Errorf("read %q: %w", name, err)
	}
	a, _ := o.savedAttrs()
	switch {
	case !a.Known() && depth == 0:
		return errors.New("the volume's directory is gone")
	case !a.Known():
		return nil // it was removed directly on the disk
	case a.IsDir():
		return c.copyDir(o, f, toDir, name, depth)
	}
	if err := c.copyFile(o, f, toDir, name); err != nil {
		return fmt.Errorf("copy %q: %w", name, err)
	}
	return nil
}

// open keeps trying while a walk has yet to find the file. It returns ESTALE if the file has been removed.
func (c *copier) open(ref inode.Ref) (*file, error) {
	for {
		f, err := c.call.open(ref)
		if err != unix.EAGAIN {
			return f, err
		}
		if err := wait.Sleep(c.ctx, wait.Brief); err != nil {
			return nil, err
		}
	}
}

// copyDir copies a directory, for which dir is nil if it has been removed.
func (c *copier) copyDir(o *original, dir *file, toDir int, name string, depth int) error {
	if depth > maxCopyDepth {
		return fmt.Errorf("the tree is more than %d directories deep", maxCopyDepth)
	}
	names, err := c.namesToTry(o, dir)
	if err == nil {
		err = unix.Mkdirat(toDir, name, 0o700)
	}
	if err != nil {
		return fmt.Errorf("copy %q: %w", name, err)
	}
	to, err := disk.OpenPath(toDir, name)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	for _, child := range names {
		ref, err := c.resolve(o, dir, child)
		if err == nil && ref.Set {
			err = c.copy(ref.Value, to, child, depth+1)
		}
		if err != nil {
			return err
		}
	}
	c.exclude(o.ref)
	if depth > 0 {
		c.count(o)
	}
	return c.finish(o, to)
}

// namesToTry returns every name that a directory had at the instant, and perhaps newer
// ones. Reading the directory finds those that have not changed. The others have been saved.
func (c *copier) namesToTry(o *original, dir *file) (names []string, err error) {
	if dir != nil {
		err = dir.readEntries(func(e disk.Entry) error {
			names = append(names, string(e.Name))
			return nil
		})
	}
	if err == unix.ENOENT {
		err = nil // it has just been removed
	}
	names = append(names, o.changedNames()...)
	slices.Sort(names)
	return slices.Compact(names), err
}

// resolve returns what a name led to at the instant. It looks on the disk first. A change
// saves a name before altering it, so if the name is still not saved, the disk's answer is right.
func (c *copier) resolve(o *original, dir *file, name string) (inode.Option[inode.Ref], error) {
	var n *node
	err := error(unix.ENOENT)
	if dir != nil {
		n, _, err = c.volume.observe(dir, name)
	}
	saved, changed := o.savedName(name)
	switch {
	case changed:
		return saved, nil
	case err == unix.ENOENT || err == unix.EACCES && c.isMount(dir, name):
		return inode.Option[inode.Ref]{}, nil // clients do not see it either
	case err != nil:
		return inode.Option[inode.Ref]{}, fmt.Errorf("look at %q: %w", name, err)
	}
	return inode.Some(n.ref()), nil
}

// isMount tells a mount from a name in a directory that an unprivileged server may not search.
func (c *copier) isMount(dir *file, name string) bool {
	st, err := disk.StatAt(dir.fd, name)
	return err == nil && c.volume.root.isOnOtherMount(&st)
}

func (c *copier) count(o *original) {
	c.Files++
	c.Used += c.volume.traits.Charge(&o.attr, disk.Extras{Xattrs: len(o.xattrs) > 0})
}
