// Package session is a command's way to an NFS server. To its calls, a broken connection or a
// restart of the server is a pause. It speaks NFSv4.2 if the server does, and version 3 otherwise.
package session

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/redial"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

const (
	// patience is how long a server may be away, as when its pod is replaced.
	patience = 5 * time.Minute
	// tidyFor is how long an interrupted copy may take to remove its unfinished files.
	tidyFor = 30 * time.Second
)

type (
	handle = nfsclient.Handle
	dialer = func(context.Context) (net.Conn, error)
)

// Calls are what each version does in its own way. They are made as root, and a refusal is a bare errno.
//
// A temporary name is one that nobody else knows. Only so can version 3 tell its own file from another's.
type Calls interface {
	Mount(path string) (handle, error)
	Lookup(dir handle, name string) (handle, nfsclient.Attr, error)
	GetAttr(h handle) (nfsclient.Attr, error)
	// ReadDir appends some of the entries after a cookie. The dots may be among them.
	ReadDir(dir handle, cookie uint64, size uint32, entries []nfsclient.Entry) (_ []nfsclient.Entry, eof bool, _ error)
	Readlink(h handle) (string, error)
	// Read may fill only the start of p. It reads nothing at the end of the file.
	Read(h handle, p []byte, offset uint64) (int, error)

	SetAttr(h handle, s nfsclient.Settings) error
	// Mkdir may be EEXIST for the directory that it has made itself.
	Mkdir(dir handle, name string, s nfsclient.Settings) (handle, error)
	// Create makes a regular file, and returns when it is whole and on the disk. It may leave a part of one.
	Create(dir handle, temporary string, s nfsclient.Settings, c Content) (handle, error)
	// Overwrite is Create for a file that exists.
	Overwrite(h handle, c Content) error
	// Make makes a symbolic link or a special file.
	Make(dir handle, temporary string, k hardclient.Kind, s nfsclient.Settings) (handle, error)
	Link(h, dir handle, temporary string) error
	// Rename gives the file h its own name.
	Rename(h, dir handle, temporary, name string) error
	// Remove and Rmdir may be ENOENT for the name that they have removed themselves.
	Remove(dir handle, name string) error
	Rmdir(dir handle, name string) error

	// The rest is EOPNOTSUPP in version 3.

	// NextData returns the first range of data at or after an offset. Past the last, it is ENXIO.
	NextData(h handle, offset uint64) (start, end uint64, _ error)
	// Xattrs returns a file's extended attributes. Their names lack the prefix "user.".
	Xattrs(h handle) (map[string][]byte, error)
	SetXattr(h handle, name string, value []byte) error
	RemoveXattr(h handle, name string) error

	close()
}

// Content is what goes into a regular file.
type Content struct {
	// Data writes ranges that do not overlap. Write does not keep p.
	Data func(write func(p []byte, offset uint64) error) error
	// Finish sets the attributes that a write would change. It may be run again, if the server loses data.
	Finish func(handle) error
	// Window bounds the writes that are under way in version 3. Version 4 has a bound of its own.
	Window int
}

// A Session outlives its connections.
type Session struct {
	Calls
	// Has42 says that the server has holes, extended attributes and all dates.
	Has42 bool

	// command ends at an interrupt. Until untie is called, that stops the session too.
	command context.Context
	stop    context.CancelFunc
	untie   func() bool
}

// Connect starts a session. It fails at once if the server cannot be reached. Later, dial is
// tried until it succeeds, or fails with an error that hardclient.Final has marked.
//
// To try version 4.2 in vain costs a connection. Lacks42 is asked after the first dial, which may have found out.
func Connect(ctx context.Context, dial dialer, lacks42 func() bool) (*Session, error) {
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Session{command: ctx, stop: stop, untie: context.AfterFunc(ctx, stop)}
	err := s.connect(life, lacks42, func(ctx context.Context) (net.Conn, error) {
		conn, err := dial(ctx)
		if err != nil && s.command.Err() != nil {
			return nil, hardclient.Final(s.command.Err())
		}
		return conn, err
	})
	if err != nil {
		stop()
		return nil, err
	}
	return s, nil
}

func (s *Session) connect(life context.Context, lacks42 func() bool, dial dialer) error {
	first, err := dial(life)
	if err != nil {
		return err
	}
	dial = startingWith(first, dial)
	if !lacks42() {
		client, err := hardclient.Connect(life, hardclient.Config{Dial: dial, Program: "cp", Patience: patience})
		if err == nil {
			s.Calls, s.Has42 = version4{client.As(life, hardclient.User{}), client, s.command}, true
		}
		if !errors.Is(err, hardclient.ErrNoVersion42) {
			return err
		}
	}
	line, err := redial.Connect(life, dial, patience)
	s.Calls = version3{line}
	return err
}

func startingWith(first net.Conn, dial dialer) dialer {
	var isTaken atomic.Bool
	return func(ctx context.Context) (net.Conn, error) {
		if isTaken.Swap(true) {
			return dial(ctx)
		}
		return first, nil
	}
}

// OutlastInterrupt keeps the session for a while after its context ends, so that a copy
// can remove its unfinished files. It does not wait then for a server that is away.
func (s *Session) OutlastInterrupt() {
	if s.untie() {
		context.AfterFunc(s.command, func() { time.AfterFunc(tidyFor, s.stop) })
	}
}

// Close ends the session.
func (s *Session) Close() {
	s.close()
	s.stop()
}

// IsRefusal reports whether an error is the server's own answer.
func IsRefusal(err error) bool { return redial.IsRefusal(err) }
