//go:build linux

package volume

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// ErrChanged reports that SetAttr's guard did not hold.
var ErrChanged = errors.New("the file has changed")

// SetAttr changes a file's attributes, provided that guard, if it is not nil,
// accepts the present ones.
func (c Call) SetAttr(ref inode.Ref, s inode.Settings, guard func(inode.Attr) bool) (inode.Change, error) {
	ch, err := c.change(plan{target: inode.Some(ref)}, func(ch *change) error {
		if guard != nil && !guard(ch.target.Before) {
			return ErrChanged
		}
		return ch.setAttr(s)
	})
	return ch.target.Change, err
}

func (ch *change) setAttr(s inode.Settings) error {
	v, f := ch.volume, &ch.target
	s, err := ch.permit(&f.Before, s)
	if err != nil {
		return err
	}
	if !v.pool.self.privileged && f.Node == v.tree.Index.Root && v.tree.Hidden != "" {
		s.Mode.Value |= 0o700 // or the server would be locked out of its own records
	}
	ch.intend(intent{kind: attrsChange, file: f.ref, settings: s})
	if s.Size.Set {
		f.modified = true
		if err := ch.resize(s.Size.Value); err != nil {
			return err
		}
		ch.resized = true
	}
	return ch.applySettings(s)
}

// applySettings sets all of the target's attributes but its size.
func (ch *change) applySettings(s inode.Settings) error {
	v, f := ch.volume, &ch.target
	f.modified, f.attrsOnly = true, true
	err := f.Apply(s)
	const readAndSearch = unix.S_IRUSR | unix.S_IXUSR
	gained := s.Mode.Value &^ f.Before.Mode
	if !v.pool.self.privileged && f.Node.Dir && s.Mode.Set && gained&readAndSearch != 0 {
		// The last walk may have been unable to read this directory.
		v.tree.FindAgain()
	}
	return err
}

// resize sets the target's size.
func (ch *change) resize(size uint64) error {
	fd, err := ch.target.ForWriting()
	if err != nil {
		return err
	}
	if growth := disk.RoundUp(int64(size)) - ch.target.charge; growth > 0 && !ch.volume.tree.Traits.CountsBlocks {
		if err := ch.reserve(growth); err != nil {
			return err
		}
	}
	cut := disk.Between(min(int64(size), disk.LargestFile), disk.LargestFile)
	ch.captures.SaveData(ch.target.File, cut, ch.patience)
	ch.volume.tree.Traits.FreeBeforeResize(fd, &ch.target.Before, size)
	return disk.Truncate(fd, size)
}
