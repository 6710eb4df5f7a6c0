// Package transfer copies trees of files between a local disk, an NFS server
// and a tar stream, with no mount and no privilege.
//
// A Source walks its tree, parents first. Copy loads the next few entries at
// once, and hands them to a Sink in order. So memory depends on how many
// entries are under way, and not on the size of the tree or of its files.
//
// A file is written under a temporary name, and renamed once it is whole and
// synced. So however a copy ends, each name has its old file or its new one.
//
// A sync first compares two trees, and then copies a Source that has only what differs.
// A removal is a copy too, of entries that take their names away.
// Cat and Measure are a copy's reading half alone.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// DefaultInFlight is how many small files are under way at once.
	DefaultInFlight = 32
	// A file up to smallFile bytes is held in memory whole. Larger ones go one
	// after another, in chunks of which up to window are under way.
	smallFile = 256 << 10
	chunkSize = 1 << 20
	window    = 8
	maxDepth  = 256
)

// An Entry is a file, and its place in the tree that is copied.
type Entry struct {
	// Path has slashes, and is "." for the top.
	Path     string
	Mode     fs.FileMode
	UID, GID uint32
	Mtime    time.Time
	Size     int64
	// Target is a symbolic link's.
	Target string
	// sameAs, if not empty, is the path of an earlier entry of which this is a hard link.
	sameAs       string
	major, minor uint32
	// xattrs are named without the prefix "user.". They are nil where a disk or a protocol has none.
	xattrs map[string][]byte
	// ctime is when anything about the file last changed, by its own disk's clock. Windows has none.
	ctime time.Time

	// load, if not nil, fills in whatever takes further calls. Several may run at once.
	load func(*Entry) error
	// content is a regular file's. If live is not nil, it comes from that, just before it is read.
	content content
	live    liveFile
	// A file in a tree has an id, and a count of its names.
	id    fileID
	names uint64
	// unpacked says that it is from an archive.
	unpacked bool
	// hasOtherXattrs says that the file has attributes beside those of user.*.
	hasOtherXattrs bool
	// fromVersion3 says that NFSv3 described it, which lacks attributes and some dates.
	fromVersion3 bool
	// madeUpMode says that its system has no owners and no modes.
	madeUpMode bool

	// action is what a sync or a removal has decided for it. It is "" in a copy.
	action Action
	// over is the file that an Update is for, as it was when it was compared.
	over *Entry
	// planned is the entry in a Plan of which this is a copy.
	planned *Entry
}

// staleXattrs returns the names of the attributes that an Update must remove.
func (e *Entry) staleXattrs() (names []string) {
	if e.over == nil || e.xattrs == nil {
		return nil
	}
	for name := range e.over.xattrs {
		if _, stays := e.xattrs[name]; !stays {
			names = append(names, name)
		}
	}
	return names
}

// A content is the data of a file.
type content interface {
	// extents returns ranges, in order, outside which the file has only zeros.
	extents() ([]extent, error)
	// read passes on the data of those ranges, in order. The callee must free each chunk.
	read(extents []extent, take func(chunk) error) error
}

// A Source is a tree to read.
type Source interface {
	// walk visits each entry before those below it.
	walk(ctx context.Context, visit func(*Entry) error) error
	// isStream says that an entry's content can be read only during its visit.
	isStream() bool
}

// A Sink is where a tree goes.
type Sink interface {
	put(*Entry) error
	// finish returns when all is written. Failed says that the tree is not whole.
	finish(failed bool) error
}

// A Job is one copy. Its counts can be read while it runs.
type Job struct {
	InFlight int
	// UID and GID, if not nil, replace each file's.
	UID, GID *uint32
	// StillSource says that nobody can change the source, which saves two calls for each file.
	StillSource bool
	// Warn is told of what cannot be kept, once for each kind of loss.
	Warn func(string)

	Files, Bytes atomic.Int64
	warned       sync.Map
}

// warn names the first file that a loss applies to.
func (j *Job) warn(path, loss string) {
	if _, said := j.warned.LoadOrStore(loss, true); !said {
		j.Warn(fmt.Sprintf("%s, starting with %q", loss, path))
	}
}

// leaveOut is told of a file that the destination cannot have.
func (j *Job) leaveOut(e *Entry, why error) {
	j.warn(e.Path, why.Error())
	if e.planned != nil {
		e.planned.action = Skip
	}
}

// warnOfVersion3 names what a source cannot tell of its files.
func (j *Job) warnOfVersion3(e *Entry) {
	j.warn(e.Path, "the server's NFSv4.2 is off, so any extended attributes are dropped")
	if mayBeClamped(e.Mtime) {
		j.warn(e.Path, "the server's NFSv4.2 is off, so dates that come out as 1970 or 2106 may lie beyond those")
	}
}

// ownerOf returns the owner that a file is to have.
func (j *Job) ownerOf(e *Entry) (uid, gid uint32) {
	return *cmp.Or(j.UID, &e.UID), *cmp.Or(j.GID, &e.GID)
}

// choosesOwner reports whether the user has named an owner.
func (j *Job) choosesOwner() bool { return j.UID != nil || j.GID != nil }

// keepsOurOwner is told that a file could not be given away, and returns the mode that
// it may have. A file that stays ours must not become setuid to us.
func (j *Job) keepsOurOwner(e *Entry) (fs.FileMode, error) {
	switch {
	case j.choosesOwner():
		return 0, errors.New("only root may change its owner; leave out --chown")
	case e.Mode.IsDir() || e.Mode&setID == 0:
		return e.Mode, nil
	}
	j.warn(e.Path, "files whose owner cannot be kept lose setuid and setgid")
	return e.Mode &^ setID, nil
}

// A fileError says which file failed.
type fileError struct {
	path string
	err  error
}

func (e fileError) Unwrap() error { return e.err }

func (e fileError) Error() string { return fmt.Sprintf("%q: %v", e.path, WithoutPath(e.err)) }

// WithoutPath returns the cause of an error that names a path, for a caller who has a better name for it.
func WithoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}

func failedAt(path string, err error) error {
	if _, named := errors.AsType[fileError](err); named || err == nil {
		return err
	}
	return fileError{path, err}
}

// A pending entry is being loaded.
type pending struct {
	*Entry
	loaded chan error
	taken  chan struct{} // closed when the sink has had it
}

// Copy copies a tree, and stops at the first file that fails.
func (j *Job) Copy(ctx context.Context, from Source, to Sink) error {
	queue := make(chan pending, j.InFlight-1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(queue)
		links := newHardLinks(j)
		return from.walk(ctx, func(e *Entry) error {
			if e.action == "" { // a plan has found its own
				links.mark(e)
			}
			return j.enqueue(ctx, queue, e, from.isStream())
		})
	})
	group.Go(func() error {
		for p := range queue {
			err := cmp.Or(<-p.loaded, ctx.Err())
			if err == nil && p.live != nil {
				err = j.openContent(ctx, p.Entry)
			}
			if err == nil {
				err = to.put(p.Entry)
			}
			if err != nil {
				return failedAt(p.Path, err)
			}
			close(p.taken)
			j.Files.Add(1)
		}
		return nil
	})
	err := group.Wait()
	return cmp.Or(err, to.finish(err != nil))
}

func (j *Job) enqueue(ctx context.Context, queue chan<- pending, e *Entry, isStream bool) error {
	e.UID, e.GID = j.ownerOf(e)
	if e.fromVersion3 {
		j.warnOfVersion3(e)
	}
	p := pending{e, make(chan error, 1), make(chan struct{})}
	isLarge := e.content != nil && e.Size > smallFile
	select {
	case queue <- p:
	case <-ctx.Done():
		return ctx.Err()
	}
	if isStream || j.InFlight == 1 {
		p.loaded <- j.load(ctx, e)
	} else {
		go func() { p.loaded <- j.load(ctx, e) }()
	}
	if isStream && isLarge || j.InFlight == 1 {
		select {
		case <-p.taken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// load does what can be done ahead of an entry's turn. That includes reading a small file.
func (j *Job) load(ctx context.Context, e *Entry) error {
	if e.load != nil {
		if err := e.load(e); err != nil {
			return err
		}
	}
	if e.hasOtherXattrs {
		j.warn(e.Path, otherXattrsDropped)
	}
	if e.content != nil || e.live != nil && e.Size <= smallFile {
		return j.openContent(ctx, e)
	}
	return nil
}

// openContent makes a file's content ready for the sink.
func (j *Job) openContent(ctx context.Context, e *Entry) (err error) {
	if e.live != nil && j.StillSource {
		e.content = e.live.upTo(e.Size)
	} else if e.live != nil {
		err = pin(ctx, e)
	}
	e.live, e.content = nil, counted{e.content, ctx, &j.Bytes}
	if err == nil && e.Size <= smallFile {
		e.content, err = readWhole(e.content, e.Size)
	}
	return err
}
