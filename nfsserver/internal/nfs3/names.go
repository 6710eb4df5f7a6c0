//go:build linux

package nfs3

import (
	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

func (r *request) lookup() error {
	name := r.Args.Text(MaxText)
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
	const unchecked, exclusive = 0, 2
	name, how := r.Args.Text(MaxText), r.Args.Enum(exclusive)
	spec := volume.Spec{Type: unix.S_IFREG, Reuse: how == unchecked}
	if how == exclusive {
		spec.Token = inode.Some(r.Args.Uint64())
	} else {
		spec.Settings = r.sattr()
	}
	return r.make(name, spec)
}

func (r *request) mkdir() error {
	return r.make(r.Args.Text(MaxText), volume.Spec{Type: unix.S_IFDIR, Settings: r.sattr()})
}

func (r *request) symlink() error {
	name, settings, target := r.Args.Text(MaxText), r.sattr(), r.Args.Text(MaxText)
	return r.make(name, volume.Spec{Type: unix.S_IFLNK, Settings: settings, Target: target})
}

func (r *request) mknod() error {
	name := r.Args.Text(MaxText)
	var spec volume.Spec
	switch gonfs.FileType(r.Args.Enum(uint32(gonfs.FileTypeFIFO))) {
	case gonfs.FileTypeBlock:
		spec.Type = unix.S_IFBLK
	case gonfs.FileTypeCharacter:
		spec.Type = unix.S_IFCHR
	case gonfs.FileTypeSocket:
		spec.Type = unix.S_IFSOCK
	case gonfs.FileTypeFIFO:
		spec.Type = unix.S_IFIFO
	default:
		if err := r.Args.Err(); err != nil {
			return err
		}
		return errBadType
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
	name := r.Args.Text(MaxText)
	if err := r.Args.Err(); err != nil {
		return err
	}
	dir, err := r.volume.Remove(r.ref, name, r.Procedure == uint32(gonfs.NFSProcedureRmDir))
	r.status(err)
	r.wccData(&dir)
	return nil
}

func (r *request) rename() error {
	fromName := r.Args.Text(MaxText)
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
