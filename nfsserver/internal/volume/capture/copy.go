//go:build linux

package capture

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
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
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
	progress func(Copied)
}

// CopyTo makes a new directory on the same disk that holds the volume as it is
// at one instant, while changes go on. It uses the path dir+".scratch" meanwhile.
// After a failure the caller removes dir. Progress, if it is not nil, is called
// after each step. The volume must stay open.
func (o *Origin) CopyTo(ctx context.Context, dir string, progress func(Copied)) (Copied, error) {
	s, err := newScratch(dir + ".scratch")
	if err != nil {
		return Copied{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	c := &copier{capture: &capture{origin: o, scratch: s, ctx: ctx, fail: fail}, progress: progress}
	c.Instant, err = c.begin()
	if err == nil {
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
		defer f.Release()
		err = o.saveAttrs(f, &c.origin.Tree.Traits)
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
func (c *copier) open(ref inode.Ref) (*descriptors.File, error) {
	for {
		f, err := c.origin.Tree.Open(ref, wait.Patience{})
		if err != unix.EAGAIN {
			return f, err
		}
		if err := wait.Sleep(c.ctx, wait.Brief); err != nil {
			return nil, err
		}
	}
}

// copyDir copies a directory, for which dir is nil if it has been removed.
func (c *copier) copyDir(o *original, dir *descriptors.File, toDir int, name string, depth int) error {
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
func (c *copier) namesToTry(o *original, dir *descriptors.File) (names []string, err error) {
	if dir != nil {
		err = dir.ReadEntries(func(e disk.Entry) error {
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
func (c *copier) resolve(o *original, dir *descriptors.File, name string) (inode.Option[inode.Ref], error) {
	var n *index.Node
	err := error(unix.ENOENT)
	if dir != nil {
		n, _, err = c.origin.Tree.Observe(dir, name)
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
	return inode.Some(n.Ref()), nil
}

// isMount tells a mount from a name in a directory that an unprivileged server may not search.
func (c *copier) isMount(dir *descriptors.File, name string) bool {
	st, err := disk.StatAt(dir.FD, name)
	return err == nil && c.origin.Tree.IsOnOtherMount(&st)
}

func (c *copier) count(o *original) {
	c.Files++
	c.Used += c.origin.Tree.Traits.Charge(&o.attr, disk.Extras{Xattrs: len(o.xattrs) > 0})
}

// copyFile copies anything but a directory. F is nil if it has been removed. A
// file with several names stays in scratch, for the others to be linked to.
func (c *copier) copyFile(o *original, f *descriptors.File, toDir int, name string) error {
	if !o.finished {
		if err := c.makeInScratch(o, f); err != nil {
			return err
		}
		o.finished = true
		c.count(o)
	}
	if o.attr.Nlink > 1 {
		return unix.Linkat(c.scratch.fd, copyName(o.ref), toDir, name, 0)
	}
	c.exclude(o.ref)
	return unix.Renameat(c.scratch.fd, copyName(o.ref), toDir, name)
}

func (c *copier) makeInScratch(o *original, f *descriptors.File) (err error) {
	a, name := &o.attr, copyName(o.ref)
	switch {
	case a.IsRegular():
		return c.makeRegular(o, f)
	case a.IsSymlink():
		err = unix.Symlinkat(o.target, c.scratch.fd, name)
	default:
		err = unix.Mknodat(c.scratch.fd, name, a.Mode&unix.S_IFMT|0o600, int(unix.Mkdev(a.Major, a.Minor)))
	}
	if err != nil {
		return err
	}
	made, err := disk.OpenPath(c.scratch.fd, name)
	if err != nil {
		return err
	}
	defer unix.Close(made)
	return c.finish(o, made)
}

func (c *copier) makeRegular(o *original, f *descriptors.File) error {
	to, err := c.scratch.openCopy(o.ref)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	if err := c.saveTheRest(o, f, to); err != nil {
		return err
	}
	// On XFS, even a truncation that changes nothing gives the file a last block of its own.
	if st, err := disk.StatAt(to, ""); err != nil || st.Size != o.attr.Size {
		if err := disk.Truncate(to, o.attr.Size); err != nil {
			return err
		}
	}
	return c.finish(o, to)
}

func (c *copier) saveTheRest(o *original, f *descriptors.File, to int) error {
	whole := disk.Span{Offset: 0, Length: int64(o.attr.Size)}
	if !o.lacks(whole) {
		return nil
	}
	from, release, err := c.openData(o, f)
	if err != nil {
		return err
	}
	defer release()
	for err == nil && o.lacks(whole) {
		var copied int64
		copied, err = o.savePiece(c.scratch, from, to, whole)
		c.Bytes += copied
		err = cmp.Or(err, c.step())
	}
	return err
}

// openData opens a regular file that is in the volume, or has been kept.
func (c *copier) openData(o *original, f *descriptors.File) (fd int, release func(), err error) {
	if f != nil {
		fd, err = f.ForReading()
		return fd, func() {}, err
	}
	if _, kept := o.savedAttrs(); !kept {
		return -1, nil, errors.New("it has left the volume directly on the disk; try again")
	}
	name := keptName(o.ref)
	if !c.origin.Privileged {
		_ = unix.Fchmodat(c.scratch.fd, name, 0o600, 0) // if it stays closed, the open says so
	}
	fd, err = unix.Openat(c.scratch.fd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return fd, func() {
		unix.Close(fd)
		_ = unix.Unlinkat(c.scratch.fd, name, 0) // only to have its space sooner
	}, err
}

// finish gives a copy the attributes of its original.
func (c *copier) finish(o *original, fd int) error {
	for name, value := range o.xattrs {
		if err := unix.Setxattr(disk.ProcPath(fd), disk.XattrPrefix+name, value, 0); err != nil {
			return fmt.Errorf("the attribute %s: %w", name, err)
		}
	}
	a := &o.attr
	s := inode.Settings{Atime: inode.Some(a.Atime), Mtime: inode.Some(a.Mtime)}
	if !a.IsSymlink() {
		s.Mode = inode.Some(a.Mode & 0o7777)
	}
	if c.origin.Privileged {
		s.UID, s.GID = inode.Some(a.UID), inode.Some(a.GID)
	}
	return disk.Apply(fd, s)
}
