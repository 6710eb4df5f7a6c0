//go:build linux

package nfs3

import (
	"cmp"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

func (r *request) lookup() error {
	name := r.Args.Text(wire.MaxText)
	if err := r.Args.Err(); err != nil {
		return err
	}
	entry, dir, err := r.volume.Lookup(r.ref, name)
	if r.status(err) {
		r.handle(entry.Ref)
		r.postOpAttr(&entry.Attr)
	}
	r.postOpAttr(&dir)
	return nil
}

func (r *request) create() error {
	name, how := r.Args.Text(wire.MaxText), r.Args.Enum(wire.Exclusive)
	spec := volume.Spec{Type: unix.S_IFREG, Reuse: how == wire.Unchecked}
	if how == wire.Exclusive {
		spec.Token = inode.Some(r.Args.Uint64())
	} else {
		spec.Settings = r.sattr()
	}
	return r.make(name, spec)
}

func (r *request) mkdir() error {
	return r.make(r.Args.Text(wire.MaxText), volume.Spec{Type: unix.S_IFDIR, Settings: r.sattr()})
}

func (r *request) symlink() error {
	name, settings, target := r.Args.Text(wire.MaxText), r.sattr(), r.Args.Text(wire.MaxText)
	return r.make(name, volume.Spec{Type: unix.S_IFLNK, Settings: settings, Target: target})
}

func (r *request) mknod() error {
	name, spec := r.Args.Text(wire.MaxText), volume.Spec{Type: wire.Format(r.Args.Enum(wire.TypeFIFO))}
	switch spec.Type {
	case 0, unix.S_IFREG, unix.S_IFDIR, unix.S_IFLNK:
		return cmp.Or[error](r.Args.Err(), wire.ErrBadType)
	}
	spec.Settings = r.sattr()
	if spec.Type == unix.S_IFBLK || spec.Type == unix.S_IFCHR {
		spec.Major, spec.Minor = r.Args.Uint32(), r.Args.Uint32()
	}
	return r.make(name, spec)
}

// make ends the four procedures that create, whose replies are alike.
func (r *request) make(name string, spec volume.Spec) error {
	if err := r.Args.Err(); err != nil {
		return err
	}
	entry, dir, err := r.volume.Create(r.ref, name, spec)
	if r.status(err) {
		r.Reply.Bool(true)
		r.handle(entry.Ref)
		r.postOpAttr(&entry.Attr)
	}
	r.wccData(&dir)
	return nil
}

// remove is REMOVE and RMDIR.
func (r *request) remove() error {
	name := r.Args.Text(wire.MaxText)
	if err := r.Args.Err(); err != nil {
		return err
	}
	dir, err := r.volume.Remove(r.ref, name, r.Procedure == uint32(gonfs.NFSProcedureRmDir))
	r.status(err)
	r.wccData(&dir)
	return nil
}

func (r *request) rename() error {
	fromName := r.Args.Text(wire.MaxText)
	toDir, toName, err := r.secondDirop()
	if err != nil {
		return err
	}
	from, to, err := r.volume.Rename(r.ref, fromName, toDir, toName)
	r.status(err)
	r.wccData(&from)
	r.wccData(&to)
	return nil
}

func (r *request) link() error {
	dirRef, name, err := r.secondDirop()
	if err != nil {
		return err
	}
	attr, dir, err := r.volume.Link(r.ref, dirRef, name)
	r.status(err)
	r.postOpAttr(&attr)
	r.wccData(&dir)
	return nil
}
