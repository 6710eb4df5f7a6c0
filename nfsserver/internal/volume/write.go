//go:build linux

package volume

import (
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// Write writes all of p, and syncs it if stable is set. The verifier that it
// returns differs from a later Commit's if the data may have been lost.
func (c Call) Write(ref inode.Ref, offset uint64, p []byte, stable bool) (_ inode.Attr, verifier uint64, _ error) {
	c.patience.Payload = len(p)
	ch, err := c.change(plan{target: inode.Some(ref), unstable: !stable}, func(ch *change) error {
		verifier = c.volume.tree.Files.Verifier.Load()
		return ch.write(offset, p)
	})
	return ch.target.After, verifier, err
}

// Append is an unstable Write at the end of the file.
func (c Call) Append(ref inode.Ref, p []byte) (after inode.Attr, err error) {
	ch, err := c.change(plan{target: inode.Some(ref), unstable: true}, func(ch *change) error {
		return ch.write(ch.target.Before.Size, p)
	})
	return ch.target.After, err
}

func (ch *change) write(offset uint64, p []byte) error {
	if err := ch.caller.checkData(&ch.target.Before, MayWrite); err != nil || len(p) == 0 {
		return err
	}
	r := Range{offset, uint64(len(p))}
	return ch.alterData(r, r.Length, func(fd int) error {
		ch.written = r.span()
		err := disk.WriteAll(fd, p, int64(offset))
		if err != nil && err != unix.EFBIG {
			ch.volume.tree.Files.LostData("write", err)
		}
		return err
	})
}

// alterData runs a system call that changes a range of the target's data, and
// adds at most so many bytes to it. The caller has checked the permission.
func (ch *change) alterData(r Range, adds uint64, call func(fd int) error) error {
	v, f := ch.volume, &ch.target
	if !r.isValid() {
		return unix.EFBIG
	}
	fd, err := f.ForWriting()
	if err != nil {
		return err
	}
	if growth := ch.growth(fd, r.span(), adds); growth > 0 {
		if err := ch.reserve(growth); err != nil {
			return err
		}
	}
	ch.captures.SaveData(ch.target.File, r.span(), ch.patience)
	f.modified = true
	if mode := withoutSetID(f.Before.Mode); mode != f.Before.Mode && !ch.caller.super && v.pool.self.privileged {
		if err := unix.Fchmod(fd, mode&0o7777); err != nil {
			return err
		}
	}
	// With too many files unsynced, a write waits for its own data rather than for another's.
	if !f.MayStayDirty() {
		ch.unstable, ch.disk = false, fd
	}
	v.tree.Traits.FreeBeforeWrite(fd, &f.Before, r.Offset)
	err = call(fd)
	f.SetDirty(v.durability != None)
	return err
}

// Commit syncs a file, and returns the verifier to compare with its Writes'.
func (c Call) Commit(ref inode.Ref) (after inode.Attr, verifier uint64, err error) {
	v := c.volume
	f, attr, err := c.openAndStat(ref)
	if err != nil {
		return inode.Attr{}, 0, err
	}
	defer f.Release()
	// A client commits everyone's writes with one user's credentials, and
	// syncing gives nothing away: so only the file's type is checked.
	if err := (caller{super: true}).checkData(&attr, MayWrite); err != nil {
		return attr, 0, err
	}
	if v.durability != None {
		c.patience.WillWait()
		err = c.syncWithNames(f)
	}
	if err == unix.ENOSPC {
		v.noteFullDisk()
	}
	// Allocation was delayed until now, and may have taken more blocks.
	moment := v.tree.Changes.Now()
	after, _ = v.tree.Attr(f) // they may stay unknown
	if after.Known() {
		v.tree.CorrectCharge(f.Node, v.tree.ChargeFor(f, &after), moment)
	}
	return after, v.tree.Files.Verifier.Load(), err
}

// ampleRoom is more than all running writes can have reserved in excess.
const ampleRoom = 256 << 20

// growth returns how much the target's charge can grow when a range gets at most
// so many bytes. Near the limit it is exact, so that a full volume still takes overwrites.
func (ch *change) growth(fd int, w disk.Span, adds uint64) int64 {
	v, a, charge := ch.volume, &ch.target.Before, ch.target.charge
	start, end := w.Offset&^(inode.BlockSize-1), disk.RoundUp(w.Offset+w.Length)
	most := end - start
	switch {
	case adds == 0:
		return 0
	case !v.tree.Traits.CountsBlocks:
		return max(0, end-charge)
	case adds < uint64(w.Length):
		most = disk.RoundUp(int64(adds))
	}
	if v.tree.Ledger.Room() > ampleRoom+most {
		return most
	}
	size := disk.RoundUp(int64(a.Size))
	held := min(size, disk.RoundUp(int64(a.Used)), charge)
	added := max(0, end-max(start, size))
	if held < size {
		added += min(disk.Holes(fd, start, min(end, size)), size-held) // allocated but unwritten blocks pass for holes
	}
	if held == 0 {
		added -= inode.BlockSize // which an empty file is charged for already
	}
	return min(max(0, added), most)
}
