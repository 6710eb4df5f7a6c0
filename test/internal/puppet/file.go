//go:build linux

package puppet

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// A File is open in a process.
type File struct {
	*Process
	fd int
}

// Open opens a file for reading and writing in a new process, and makes it if need be.
func Open(t testing.TB, path string) File {
	t.Helper()
	return must.Get(Start(t, nil).Open(path, unix.O_RDWR|unix.O_CREAT))(t)
}

// Open is open(2).
func (p *Process) Open(path string, flags int) (File, error) {
	out, err := p.call(request{Op: opOpen, Text: path, Flags: flags})
	return File{p, out.FD}, err
}

func (f File) do(r request) (reply, error) {
	r.FD = f.fd
	return f.call(r)
}

// Close is close(2).
func (f File) Close() error { return must.ErrOf(f.do(request{Op: opClose})) }

// Write writes all of text, at the file's position.
func (f File) Write(text string) error { return must.ErrOf(f.do(request{Op: opWrite, Text: text})) }

// WriteAt is pwrite(2).
func (f File) WriteAt(text string, offset int64) error {
	return must.ErrOf(f.do(request{Op: opWriteAt, Text: text, Offset: offset}))
}

// Flood writes until that fails.
func (f File) Flood() error { return must.ErrOf(f.do(request{Op: opFlood})) }

// Read returns the start of the file.
func (f File) Read() (string, error) {
	out, err := f.do(request{Op: opRead})
	return out.Text, err
}

// Send returns the file's first page, as sendfile(2) gives it.
func (f File) Send() (string, error) {
	out, err := f.do(request{Op: opSend})
	return out.Text, err
}

// Sync is fsync(2).
func (f File) Sync() error { return must.ErrOf(f.do(request{Op: opSync})) }

// Map maps the file's first page, shared. A process has one mapping, which outlives Close.
func (f File) Map() error { return must.ErrOf(f.do(request{Op: opMap})) }

// Load returns the first bytes of the mapping.
func (p *Process) Load(size int) (string, error) {
	out, err := p.call(request{Op: opLoad, Offset: int64(size)})
	return out.Text, err
}

// Store changes the first bytes of the mapping.
func (p *Process) Store(text string) error {
	return must.ErrOf(p.call(request{Op: opStore, Text: text}))
}

// SyncMapping is msync(2).
func (p *Process) SyncMapping() error { return must.ErrOf(p.call(request{Op: opSyncMapping})) }

// Fcntl is fcntl(2) for locks, and returns the lock as the call left it.
func (f File) Fcntl(command int, lock unix.Flock_t) (unix.Flock_t, error) {
	out, err := f.do(request{Op: opFcntl, Flags: command, Lock: lock})
	return out.Lock, err
}

// A Kind is one of Linux's three kinds of lock.
type Kind string

// A POSIX lock belongs to a process, and the others to an open file.
const (
	POSIX Kind = "fcntl"
	OFD   Kind = "OFD"
	Flock Kind = "flock"
)

// Kinds are all of them.
var Kinds = []Kind{POSIX, OFD, Flock}

// Lock takes an exclusive lock on the whole file, or gives EAGAIN.
func (f File) Lock(kind Kind) error { return f.set(kind, unix.F_WRLCK, unix.LOCK_EX) }

// Share is Lock for a shared lock.
func (f File) Share(kind Kind) error { return f.set(kind, unix.F_RDLCK, unix.LOCK_SH) }

// Unlock undoes either.
func (f File) Unlock(kind Kind) error { return f.set(kind, unix.F_UNLCK, unix.LOCK_UN) }

// Await is Lock, but waits.
func (f File) Await(kind Kind) error {
	return f.lock(kind, unix.F_SETLKW, unix.F_OFD_SETLKW, unix.F_WRLCK, unix.LOCK_EX)
}

func (f File) set(kind Kind, lockType int16, how int) error {
	return f.lock(kind, unix.F_SETLK, unix.F_OFD_SETLK, lockType, how|unix.LOCK_NB)
}

func (f File) lock(kind Kind, posixCommand, ofdCommand int, lockType int16, how int) error {
	switch kind {
	case POSIX:
		return must.ErrOf(f.Fcntl(posixCommand, unix.Flock_t{Type: lockType}))
	case OFD:
		return must.ErrOf(f.Fcntl(ofdCommand, unix.Flock_t{Type: lockType}))
	default:
		return must.ErrOf(f.do(request{Op: opFlock, Flags: how}))
	}
}
