package nfsclient

import (
	"fmt"
	"io"
	"strings"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// Calls are a Client's methods that each version of NFS makes in its own way.
type Calls interface {
	// Mount returns the handle of an exported directory.
	Mount(path string) (root Handle, err error)

	GetAttr(h Handle) (Attr, error)
	SetAttr(h Handle, s Settings) error
	// Access returns the ACCESS3 bits that the caller is granted.
	Access(h Handle) (granted uint32, err error)
	// MaxFileSize returns the size of the largest file that the server can hold.
	MaxFileSize(h Handle) (uint64, error)
	// FSStat returns what df would show.
	FSStat(h Handle) (gonfs.FSStat, error)
	// Commit syncs a file and returns the write verifier.
	Commit(h Handle) (verifier uint64, err error)
	Readlink(h Handle) (target string, err error)

	// Create makes a regular file. If one exists, it is reused unless guarded is set.
	Create(dir Handle, name string, s Settings, guarded bool) (Handle, error)
	// CreateExclusive makes a regular file, or finds the one made with this verifier.
	CreateExclusive(dir Handle, name string, verifier uint64) (Handle, error)
	Mkdir(dir Handle, name string, s Settings) (Handle, error)
	Symlink(dir Handle, name, target string) (Handle, error)
	// Mknod makes a device, or a FIFO or a socket, for which the numbers do not count.
	Mknod(dir Handle, name string, kind gonfs.FileType, major, minor uint32, s Settings) (Handle, error)
	// Remove removes a name that is not a directory's. In version 4 it is the same as Rmdir, and removes either.
	Remove(dir Handle, name string) error
	Rmdir(dir Handle, name string) error
	Rename(fromDir Handle, fromName string, toDir Handle, toName string) error
	Link(h, dir Handle, name string) error
	// ReadDir appends to entries as many of those after a cookie as fit a reply of
	// size bytes, with their attributes. Cookie 0 is the start. Only version 3 lists the dots.
	ReadDir(dir Handle, cookie uint64, size uint32, entries []Entry) (_ []Entry, eof bool, err error)

	// Lock takes a lock. It returns EAGAIN if another owner holds the range; if
	// wait is set, only after as long as the server keeps the call open.
	Lock(h Handle, l Lock, wait bool) error
	// TestLock returns EAGAIN if another owner holds the range.
	TestLock(h Handle, l Lock) error
	// CancelLock ends a waiting Lock. It returns EAGAIN if the lock has been granted.
	CancelLock(h Handle, l Lock) error
	Unlock(h Handle, l Lock) error

	lookup(dir Handle, name string) (Handle, Attr, error)
	read(h Handle, p []byte, offset uint64) (n int, err error)
	// write returns how many bytes the server took, and how stable they are.
	write(h Handle, p []byte, offset uint64, how uint32) (count, committed uint32, verifier uint64, err error)
}

// Lookup finds a name in a directory.
func (c *Client) Lookup(dir Handle, name string) (h Handle, a Attr, err error) {
	h, a, err = c.lookup(dir, name)
	if err != nil && strings.Contains(name, "/") {
		err = fmt.Errorf("%q is a path; look up one name at a time: %w", name, err)
	}
	return h, a, err
}

// Read reads into p, and returns how much it got, which is 1 MiB at most.
func (c *Client) Read(h Handle, p []byte, offset uint64) (n int, err error) {
	return c.read(h, p[:min(len(p), rpc.MaxPayload)], offset)
}

// Write writes all of p, in calls of 1 MiB, and returns the first call's write verifier.
// Unless stable is set, the data is safe only once a Commit returns the same one.
func (c *Client) Write(h Handle, p []byte, offset uint64, stable bool) (verifier uint64, err error) {
	piece, how := p[:min(len(p), rpc.MaxPayload)], uint32(wire.Unstable)
	if stable {
		how = wire.FileSync
	}
	count, committed, verifier, err := c.write(h, piece, offset, how)
	if err == nil && (int(count) != len(piece) || committed < how) {
		err = io.ErrShortWrite
	}
	if err == nil && len(piece) < len(p) {
		_, err = c.Write(h, p[len(piece):], offset+uint64(len(piece)), stable)
	}
	return verifier, err
}

// LockPort asks the port mapper where the lock manager is. 0 means nowhere.
func (c *Client) LockPort() (port int, err error) {
	err = c.conn.Do(rpc.Request{
		Procedure: rpc.Procedure{Program: wire.PortmapProgram, Version: 2, Number: wire.PortmapGetPort},
		Args:      func(e *xdr.Encoder) { e.Uint32s(wire.NLMProgram, wire.NLMVersion, wire.TCP, 0) },
		Results:   func(d *xdr.Decoder) { port = int(d.Uint32()) },
	})
	return port, err
}

// These types are the same in each version, and in package hardclient.
type (
	// A Handle names a file on the server.
	Handle = compound.Handle
	// Attr describes a file.
	Attr = compound.Attr
	// Settings are attributes to set. A nil field is left alone.
	Settings = compound.Settings
	// An Entry is a name in a directory. Attr and Handle may be missing.
	Entry = compound.Entry
)

// A Lock is a byte range, with the host and process that want or hold it. In
// version 4, the host is the one that Version41 was given.
//
// In version 3, nestfs takes two open connections for two machines, even if they
// give one host name. A new one from the same address inherits a closed one's locks.
type Lock struct {
	Client         string
	Owner          uint32
	Offset, Length uint64 // a length of 0 reaches to the end
	Exclusive      bool
}
