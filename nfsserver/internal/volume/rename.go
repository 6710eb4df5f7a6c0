//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// Rename moves a name, replacing what the new one led to.
func (c Call) Rename(fromDir inode.Ref, fromName string, toDir inode.Ref, toName string) (from, to inode.Change, err error) {
	p := plan{dir: inode.Some(fromDir), toDir: inode.Some(toDir)}
	ch, err := c.change(p, func(ch *change) error { return ch.rename(fromName, toName) })
	return ch.dir.Change, ch.toDir.Change, err
}

func (ch *change) rename(fromName, toName string) error {
	from, to := &ch.dir, ch.toDir
	for _, dir := range [...]*edit{from, to} {
		if err := ch.caller.checkDir(&dir.Before, MayWrite|MayExec); err != nil {
			return err
		}
	}
	n, st, err := ch.inspect(from, fromName)
	if err != nil {
		return err
	}
	if ch.volume.reserved(to.node, toName) {
		return unix.EACCES
	}
	if err := ch.findVictim(to, toName); err != nil && err != unix.ENOENT {
		return err
	}
	replaces := ch.victim.file != nil
	if replaces && ch.victim.file.node == n {
		return nil // POSIX: two names of one file both stay
	}
	if from != to && n.dir && ch.caller.granted(&st.Attr)&MayWrite == 0 {
		return unix.EACCES // its ".." would change
	}
	// The other directory may grow. A rename within one is never refused, since
	// that is how a client removes a file that is open.
	if from != to && !replaces {
		if err := ch.reserve(0); err != nil {
			return err
		}
	}
	ch.preserveName(from, fromName, n)
	if !replaces {
		ch.preserveName(to, toName, nil)
	}
	ch.intend(intent{kind: nameGoes, file: from.ref, name: fromName})
	err = ch.takeName(to, func() error { return unix.Renameat(from.fd, fromName, to.fd, toName) })
	if err != nil {
		return err
	}
	ch.moved(n, fromName, toName)
	return nil
}
