//go:build linux

// Package catalog keeps a data directory's volumes: it makes, exports, grows
// and removes them, and knows nothing of Kubernetes. Each step can be repeated
// after a crash at any point, because a volume comes and goes by one rename.
//
//	<pv>/                          a volume
//	archive/<namespace>_<claim>_…/ a deleted claim's data
//	by-claim/<namespace>/<claim>   a link to a volume
//	.nestfs-snapshots/<name>/      a snapshot's data and record
//	.nestfs-work/                  what is being made or deleted
//	<state>/volumes/<pv>.json      a Record
//
// # Lock order
//
// Whoever holds a lock takes only those on later lines, and then the file server's.
//
//	Catalog.busy, Snapshots.busy   of what is being changed or made, and then of its source
//	Catalog.linksMu, ganesha.StandIn.writeMu
//	Catalog.mu, Snapshots.mu, ganesha.StandIn.mu
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/internal/ganesha"
	"github.com/nestfs/nestfs/provisioner/internal/keylock"
)

const (
	archiveDir = "archive"
	claimsDir  = "by-claim"
	workDir    = ".nestfs-work"
)

// ErrNotFound reports a name that is no volume's.
var ErrNotFound = errors.New("this server has no such volume")

// A Catalog is the volumes of one server.
type Catalog struct {
	server    *nfsserver.Server
	files     billy.Filesystem // the data directory
	recordDir string
	identity  string
	log       *slog.Logger
	standIn   *ganesha.StandIn
	trash     chan struct{}

	snapshots *Snapshots

	busy    keylock.Locks // by volume, for all that changes one
	linksMu sync.Mutex

	mu     sync.Mutex
	byName map[string]*entry
}

type entry struct {
	record Record
	// volume is nil if the data is archived, lost, or not yet made.
	volume *nfsserver.Volume
	// fault is why data that is in place cannot be served.
	fault error
	// These count the copies that are being made of it, and the loans that have not been returned.
	copies, loans int
}

// Open exports the volumes in the server's data directory, and adopts those
// that the Ganesha provisioner left. If keepExports is set, or that provisioner
// has been here, its list of exports is kept current.
func Open(server *nfsserver.Server, keepExports bool, log *slog.Logger) (*Catalog, error) {
	c := &Catalog{
		server:    server,
		files:     osfs.New(server.Dir(), osfs.WithBoundOS()),
		recordDir: filepath.Join(server.StateDir(), "volumes"),
		log:       log,
		trash:     make(chan struct{}, 1),
		byName:    map[string]*entry{},
	}
	if err := errors.Join(os.MkdirAll(c.recordDir, 0o700), os.MkdirAll(c.path(workDir), 0o700)); err != nil {
		return nil, err
	}
	records, err := c.loadRecords()
	if err != nil {
		return nil, err
	}
	c.identity, err = c.establishIdentity()
	if err != nil {
		return nil, err
	}
	records, err = c.takeOver(records, keepExports)
	if err != nil {
		return nil, err
	}
	if err := c.discardUnfinished(); err != nil {
		return nil, err
	}
	c.snapshots, err = openSnapshots(c)
	if err != nil {
		return nil, err
	}
	for _, r := range records {
		var err error
		if r.ArchivedAs != "" {
			err = c.moveToArchive(r) // in case a crash came first
		}
		if err := errors.Join(err, c.serve(r)); err != nil {
			c.log.Error("cannot open a volume; the others are served", "volume", r.Name, "error", err)
		}
	}
	return c, nil
}

// Snapshots returns the snapshots that share the disk with the volumes.
func (c *Catalog) Snapshots() *Snapshots { return c.snapshots }

// ExportPath returns the path at which a Filesystem volume is mounted.
func ExportPath(name string) string { return path.Join(ganesha.ExportRoot, name) }

// A Volume is a record, with the state of its data.
type Volume struct {
	Record
	// Served says that its data is in place, and not archived, lost or unfinished.
	Served bool
	// Fault is why something that stands in the volume's place is not served.
	Fault error
}

func (e *entry) state() Volume { return Volume{e.record, e.volume != nil, e.fault} }

// Get returns a volume.
func (c *Catalog) Get(name string) (Volume, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.byName[name]; e != nil {
		return e.state(), true
	}
	return Volume{}, false
}

// List returns all volumes, by name.
func (c *Catalog) List() []Volume {
	c.mu.Lock()
	defer c.mu.Unlock()
	list := make([]Volume, 0, len(c.byName))
	for _, e := range c.byName {
		list = append(list, e.state())
	}
	slices.SortFunc(list, func(a, b Volume) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// Len returns the number of volumes.
func (c *Catalog) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.byName)
}

// Promised returns the sum of the sizes of the volumes that are served, and of what snapshots hold.
func (c *Catalog) Promised() (bytes int64) {
	for _, s := range c.snapshots.List() {
		bytes = min(bytes+s.Used, 1<<62)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.byName {
		if e.volume != nil {
			bytes = min(bytes+e.record.Size, 1<<62)
		}
	}
	return bytes
}

// change runs do while it holds the volume's lock.
func (c *Catalog) change(ctx context.Context, name string, do func(*entry) error) error {
	unlock, err := c.busy.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	c.mu.Lock()
	e := c.byName[name]
	c.mu.Unlock()
	if e == nil {
		return fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	return do(e)
}

// commit stores an entry's new record and puts it into effect.
func (c *Catalog) commit(e *entry, r Record) error {
	if err := c.save(r); err != nil {
		return err
	}
	c.mu.Lock()
	e.record = r
	c.mu.Unlock()
	if e.volume != nil {
		e.volume.SetLimit(r.limit())
		e.volume.SetRootSquash(r.RootSquash)
		e.volume.SetDevices(r.Devices)
	}
	return nil
}

// Update edits a volume's record. If the size grows, so does the volume.
func (c *Catalog) Update(ctx context.Context, name string, edit func(*Record)) error {
	return c.change(ctx, name, func(e *entry) error {
		r, old := e.record, e.record
		edit(&r)
		if r.Block && r.Size > old.Size {
			if err := growImage(c.path(r.dir(), imageName), r.Size); err != nil {
				return err
			}
		}
		if r.RootSquash != old.RootSquash {
			if err := c.standIn.Replace(r.Name, r.RootSquash); err != nil {
				return err
			}
		}
		if err := c.commit(e, r); err != nil {
			return err
		}
		if e.volume != nil && r.Claim.String() != old.Claim.String() {
			c.unlink(old)
			c.link(r)
			e.volume.SetName(r.Claim.String())
		}
		if e.volume != nil && r.ReadOnly != old.ReadOnly {
			e.volume.Unexport(ExportPath(r.Name))
			return e.exportFiles(r)
		}
		return nil
	})
}
