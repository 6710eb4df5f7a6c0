//go:build linux

package volume

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// MaxLinks is what callers are told of a file's names. It is ext4's limit, the
// lowest among the usual file systems.
const MaxLinks = 65000

// aliasCost bounds the further names of hard-linked files, which take memory in the index.
const aliasCost = 256

// Link gives a file a further name. It returns the file's attributes, and the directory's.
func (c Call) Link(ref, dir inode.Ref, name string) (inode.Attr, inode.Change, error) {
	ch, err := c.change(plan{target: inode.Some(ref), dir: inode.Some(dir)}, func(ch *change) error { return ch.link(name) })
	return ch.target.After, ch.dir.Change, err
}

func (ch *change) link(name string) error {
	v := ch.volume
	if err := ch.caller.checkDir(&ch.dir.Before, MayWrite|MayExec); err != nil {
		return err
	}
	if err := v.checkNewName(ch.dir.node, name); err != nil {
		return err
	}
	if limit := v.Usage().Limit; limit > 0 && v.index.aliasCount() >= limit/aliasCost {
		return errOverLimit
	}
	if err := ch.reserve(0); err != nil { // the directory may grow
		return err
	}
	if _, err := disk.StatAt(ch.dir.fd, name); err != unix.ENOENT {
		return cmp.Or(err, error(unix.EEXIST))
	}
	ch.preserveName(&ch.dir, name, nil)
	ch.intend(intent{kind: nameAppears, file: ch.dir.ref, name: name})
	err := unix.Linkat(unix.AT_FDCWD, disk.ProcPath(ch.target.fd), ch.dir.fd, name, unix.AT_SYMLINK_FOLLOW)
	if err == nil {
		ch.linked(name)
	}
	return err
}
