package transfer

import (
	"bytes"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"
)

// sameData reports whether the destination's file can stay, with other attributes if need be.
func (p pair) sameData() bool {
	switch from, to := p.from, p.to; {
	case from.Mode.Type() != to.Mode.Type():
		return false
	case from.Mode.IsRegular():
		return from.Size == to.Size && p.sameTime()
	case from.Mode&fs.ModeDevice != 0:
		return from.major == to.major && from.minor == to.minor
	default:
		return from.Target == to.Target
	}
}

// The first and the last seconds that NFSv3, ext4 and XFS can hold.
var (
	earliestDates = []int64{0, math.MinInt32}
	latestDates   = []int64{math.MaxInt32, math.MaxUint32, 1<<34 + math.MinInt32 - 1, 16_299_260_425}
)

// sameTime reports whether the destination has the source's time, or the nearest that it can hold.
// It does not ask which is newer, so the two machines' clocks need not agree.
func (p pair) sameTime() bool {
	from, to := p.from.Mtime, p.to.Mtime
	switch {
	case from.Sub(to).Abs() < p.tick:
		return true
	case p.to.madeUpMode && p.to.Mode&fs.ModeSymlink != 0:
		return true // Windows cannot date a link
	}
	// All dates beyond a limit look the same, so only the ctime shows that one has become another.
	isBeyond := from.Unix() < to.Unix() && slices.Contains(earliestDates, to.Unix()) ||
		from.Unix() > to.Unix() && slices.Contains(latestDates, to.Unix())
	return isBeyond && !p.changedSinceWritten()
}

// changedSinceWritten is a hint that anything about the source has changed since the destination did.
// It compares two clocks, so it is asked only about what nothing else in a listing shows.
func (p pair) changedSinceWritten() bool {
	return !p.to.ctime.IsZero() && !p.from.ctime.Before(p.to.ctime)
}

// maxSkew is how far the destination's clock may be ahead of the source's. For as long as a file stays
// as it is, each sync pays two calls for it if it was copied that soon after its last change.
const maxSkew = 5 * time.Second

// xattrsMayDiffer spares a server a call for each file. Any attribute on this machine is a reason to compare.
// One that only a server has is found by the hint of a ctime.
func (p pair) xattrsMayDiffer() bool {
	isRecent := !p.to.ctime.IsZero() && p.to.ctime.Sub(p.from.ctime) <= maxSkew
	return isRecent || slices.ContainsFunc([]*found{p.from, p.to}, func(f *found) bool {
		return f.showsXattrs != nil && f.showsXattrs()
	})
}

// ticks are the steps of the times on FAT, HFS+ and small ext4, exFAT, some network disks, and NTFS.
var ticks = []time.Duration{
	2 * time.Second, time.Second, 10 * time.Millisecond, time.Millisecond, time.Microsecond, 100, 1,
}

// tickOf returns the largest step that all the times of some files fit. A program may have chosen
// round times of modification, but only a disk chooses a ctime.
func tickOf(files []found) time.Duration {
	fits := ticks
	for _, f := range files {
		for _, t := range []time.Time{f.Mtime, f.ctime} {
			for !t.Truncate(fits[0]).Equal(t) {
				fits = fits[1:]
			}
		}
	}
	return fits[0]
}

// sameAttributes reports whether the destination has as much of the source's owner,
// mode and extended attributes as it can be given.
func (p *planner) sameAttributes(both pair) bool {
	from, to := both.from, both.to
	if to.madeUpMode {
		return true
	}
	if from.madeUpMode { // which is no reason to change real ones
		from.Mode, from.UID, from.GID = to.Mode, to.UID, to.GID
	}
	mode := from.Mode
	if uid, gid := p.job.ownerOf(from.Entry); uid != to.UID || gid != to.GID {
		if p.job.choosesOwner() || p.traits().mayGive(uid, gid) {
			return false
		}
		if !mode.IsDir() {
			mode &^= setID
		}
	}
	sameXattrs := from.xattrs == nil || to.xattrs == nil || maps.EqualFunc(from.xattrs, to.xattrs, bytes.Equal)
	return sameXattrs && (mode == to.Mode || mode&fs.ModeSymlink != 0)
}

// The traits of a destination are what it does to the files that we make.
type traits struct {
	// uid is ours there, and groups those that we may give a file to.
	uid         int
	groups      []int
	ignoresCase bool
}

func (t traits) mayGive(uid, gid uint32) bool {
	return t.uid == 0 || t.uid == int(uid) && slices.Contains(t.groups, int(gid))
}

// traitsOf makes a file to learn a destination's traits, if it may and can. Otherwise it takes the usual ones.
func traitsOf(to Place, mayMark bool) (t traits) {
	if _, isLocal := to.dir.(localDir); isLocal {
		t.groups, _ = os.Getgroups() // Windows has none
		t.uid, t.groups = os.Geteuid(), append(t.groups, os.Getegid())
	}
	if !mayMark {
		return t
	}
	_ = withMark(to.dir, func(mark string) {
		if made, err := to.dir.stat(mark); err == nil && made.UID != 0 {
			t.uid = int(made.UID) // as where root is squashed
		}
		_, err := to.dir.stat(strings.ToLower(mark))
		t.ignoresCase = err == nil
	})
	return t
}
