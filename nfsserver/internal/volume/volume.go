//go:build linux

package volume

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Durability says what is on disk when a method returns.
type Durability uint8

const (
	// Standard syncs committed data with the names that lead to it, and renames.
	Standard Durability = iota
	// Strict syncs every change.
	Strict
	// None syncs nothing.
	None
)

// Config describes a volume.
type Config struct {
	Dir string
	// Hidden is a name in Dir that callers can neither see nor make.
	Hidden string
	// Source is the wanted source of generations. If Dir does not offer it,
	// the best that it does offer is used.
	Source     Source
	Limit      int64 // bytes; 0 for none
	RootSquash bool
	Durability Durability
	Log        *slog.Logger
}

// A Volume is one served directory tree. An idle one holds no descriptor and
// no goroutine.
type Volume struct {
	pool       *Pool
	dir        string
	hidden     string
	durability Durability
	log        *slog.Logger
	source     Source
	traits     traits
	salt       uint32 // the identity of the root, mixed into each generation
	device     uint64
	root       *node

	rootSquash atomic.Bool
	verifier   atomic.Uint64
	rootIno    atomic.Uint64
	changes    changeClock
	scanner    scanner
	closed     atomic.Bool
	noNowait   atomic.Bool // the file system refuses RWF_NOWAIT

	namespace sync.Mutex

	mu    sync.Mutex
	index index
	space space
}

// Open returns the volume in a directory, without walking it yet.
func (p *Pool) Open(c Config) (*Volume, error) {
	fd, err := unix.Open(c.Dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", c.Dir, err)
	}
	defer unix.Close(fd)
	st, err := statAt(fd, "")
	if err != nil {
		return nil, fmt.Errorf("stat %s: %w", c.Dir, err)
	}
	v := &Volume{
		pool: p, dir: c.Dir, hidden: c.Hidden, durability: c.Durability, log: cmp.Or(c.Log, slog.Default()),
		traits: traitsOf(fd), device: st.device,
		root: &node{dir: true, durable: true},
	}
	if v.source = c.Source; !v.source.works(fd, &st) {
		v.source = bestSource(fd, &st, v.traits)
	}
	if v.salt, err = v.generation(fd, "", &st); err != nil {
		return nil, fmt.Errorf("identify %s: %w", c.Dir, err)
	}
	v.salt ^= uint32(st.Ino * 0x9e3779b97f4a7c15 >> 32)
	v.rootIno.Store(st.Ino)
	v.rootSquash.Store(c.RootSquash)
	v.verifier.Store(randomUint64())
	v.space.limit = c.Limit
	return v, nil
}

// Close syncs and closes the volume's files. No method may be running.
func (v *Volume) Close() {
	v.closed.Store(true)
	v.scanner.stop()
	v.pool.evict(func(f *file) bool { return f.volume == v })
	v.pool.listings.evict(func(l *listing) bool { return l.volume == v })
}

// Source returns where the volume's generations come from.
func (v *Volume) Source() Source { return v.source }

// Durability returns the volume's mode.
func (v *Volume) Durability() Durability { return v.durability }

// SetRootSquash says whether uid and gid 0 count as nobody.
func (v *Volume) SetRootSquash(on bool) { v.rootSquash.Store(on) }

// traits are what we know about a backing file system.
type traits struct {
	// Syncing a file commits one ordered log, so the names before it follow.
	orderedLog bool
	// st_blocks is current as soon as a write returns, and holes can be found.
	countsBlocks bool
	// Kernel file handles last only as long as the kernel's cache.
	fleetingHandles bool
}

func traitsOf(fd int) traits {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return traits{}
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return traits{orderedLog: true, countsBlocks: true}
	case unix.BTRFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return traits{countsBlocks: true}
	case unix.FUSE_SUPER_MAGIC:
		return traits{fleetingHandles: true}
	}
	return traits{}
}

func randomUint64() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.BigEndian.Uint64(b[:])
}
