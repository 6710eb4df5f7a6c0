//go:build linux

package capture

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
)

const (
	// A change saves whole pieces of savedPiece bytes, so that its neighbours need not.
	savedPiece = 128 << 10
	// copiedPiece is the most that is copied under a file's lock, while a change may be waiting.
	copiedPiece = 1 << 20
)

// An original is what has been saved of one file. Whoever comes first, a change
// or the copier, saves each part; so each is read before anything has altered it.
type original struct {
	ref inode.Ref

	mu     sync.Mutex
	attr   inode.Attr // not known before saveAttrs
	target string
	xattrs map[string][]byte
	// names has what a directory's changed names led to.
	names map[string]inode.Option[inode.Ref]
	// kept says that the file has lost its last name, and has a link in scratch.
	kept bool

	dataMu sync.Mutex
	saved  spans // these bytes are in its copy in scratch

	finished bool // its copy in scratch is complete; only the copier uses this
}

// saveAttrs saves all but a file's data and names.
func (o *original) saveAttrs(f *descriptors.File, t *disk.Traits) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.attr.Known() {
		return nil
	}
	st, err := disk.StatAt(f.FD, "")
	switch {
	case err != nil:
	case st.IsSymlink():
		o.target, err = disk.Readlink(f.FD)
	case (st.IsRegular() || st.IsDir()) && t.HasXattrs:
		o.xattrs, err = disk.AllXattrs(disk.ProcPath(f.FD))
	}
	if err == nil {
		o.attr = st.Attr
	}
	return err
}

// savedAttrs returns the attributes. Once they are known, neither they nor the target and xattrs change.
func (o *original) savedAttrs() (a inode.Attr, kept bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.attr, o.kept
}

func (o *original) saveName(name string, n *index.Node) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, saved := o.names[name]; saved {
		return
	}
	if o.names == nil {
		o.names = map[string]inode.Option[inode.Ref]{}
	}
	o.names[name] = inode.Option[inode.Ref]{}
	if n != nil {
		o.names[name] = inode.Some(n.Ref())
	}
}

// savedName returns what a name led to, if it has changed since.
func (o *original) savedName(name string) (ref inode.Option[inode.Ref], changed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	ref, changed = o.names[name]
	return ref, changed
}

func (o *original) changedNames() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.names))
}

// keep lets a regular file outlive its last name, which costs no copying.
func (o *original) keep(s *scratch, f *descriptors.File) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.kept {
		return nil
	}
	err := unix.Linkat(unix.AT_FDCWD, disk.ProcPath(f.FD), s.fd, keptName(o.ref), unix.AT_SYMLINK_FOLLOW)
	o.kept = err == nil
	return err
}

// around returns the whole pieces that hold a range, as far as the file reached.
func (o *original) around(s disk.Span) disk.Span {
	a, _ := o.savedAttrs()
	size := int64(a.Size)
	end := min(s.End(), size)
	roundedStart := s.Offset &^ (savedPiece - 1)
	roundedEnd := (end + savedPiece - 1) &^ (savedPiece - 1)
	return disk.Between(min(roundedStart, size), min(roundedEnd, size))
}

func (o *original) lacks(s disk.Span) bool {
	s = o.around(s)
	o.dataMu.Lock()
	defer o.dataMu.Unlock()
	return o.saved.firstGap(s).Length > 0
}

// savePiece saves the first hole or piece of data in r that is not saved yet,
// and returns how much it copied.
func (o *original) savePiece(s *scratch, from, to int, r disk.Span) (int64, error) {
	o.dataMu.Lock()
	defer o.dataMu.Unlock()
	gap := o.saved.firstGap(r)
	if gap.Length == 0 {
		return 0, nil
	}
	data := disk.FirstData(from, gap)
	data.Length = min(data.Length, copiedPiece)
	if err := s.copyData(from, to, data); err != nil {
		return 0, err
	}
	o.saved.add(disk.Between(gap.Offset, data.End()))
	return data.Length, nil
}

// spans is a set of bytes. Its members are in order, and never touch. The caller locks.
type spans []disk.Span

// after returns the place of the first member that ends at an offset or later.
func (ss spans) after(offset int64) int {
	i, _ := slices.BinarySearchFunc(ss, offset, func(s disk.Span, offset int64) int {
		return cmp.Compare(s.End(), offset)
	})
	return i
}

func (ss *spans) add(s disk.Span) {
	first := ss.after(s.Offset)
	last := first
	for ; last < len(*ss) && (*ss)[last].Offset <= s.End(); last++ {
		s = disk.Between(min(s.Offset, (*ss)[last].Offset), max(s.End(), (*ss)[last].End()))
	}
	*ss = slices.Replace(*ss, first, last, s)
}

// firstGap returns the first part of s that is not in the set. Its length is 0 if there is none.
func (ss spans) firstGap(s disk.Span) disk.Span {
	start, end := s.Offset, s.End()
	for _, member := range ss[ss.after(start):] {
		if member.Offset > start {
			end = min(end, member.Offset)
			break
		}
		start = member.End()
	}
	return disk.Span{Offset: start, Length: max(0, end-start)}
}
