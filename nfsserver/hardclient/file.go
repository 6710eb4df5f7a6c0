package hardclient

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// An Access is what a file is opened for.
type Access uint32

// The kinds of access.
const (
	ReadOnly  Access = wire.ShareRead
	WriteOnly Access = wire.ShareWrite
	ReadWrite        = ReadOnly | WriteOnly
)

// A File is one user's open of a regular file, through which it writes and locks.
type File struct {
	file   *file
	user   User
	access Access
	// These count the file's failed writes that the File has been told of. writes.mu guards them.
	toldWrite, toldSync uint64
}

// A file is what all Files with one handle share.
type file struct {
	client *Client
	handle nfsclient.Handle
	writes writes
	users  int // guarded by Client.mu
	// turn holds a token while a call changes the open or the locks.
	turn chan struct{}

	mu        sync.Mutex
	open      serverOpen
	isDoubted bool
	owners    map[string]*lockOwner
}

// A serverOpen is the open that carries a file's locks. There is none if its id is zero.
type serverOpen struct {
	id       wire.StateID
	clientID uint64 // that it was granted to
	access   uint32
	cred     User
}

func (f *file) edit(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// Open checks that the caller may open a regular file, and describes it.
func (c Caller) Open(h nfsclient.Handle, access Access) (_ *File, a nfsclient.Attr, _ error) {
	err := c.afterWrites(c.client.fileOf(h), func() error {
		return c.client.callAs(c.ctx, func(s *session) (request, error) {
			return request{cred: c.user, steps: []compound.Step{
				compound.PutFH(h), compound.Open(s.passingOwner(), uint32(access), compound.Current, nil),
				compound.Close(wire.CurrentState), compound.GetAttr(&a),
			}}, nil
		})
	})
	if err != nil {
		return nil, a, err
	}
	return c.newFile(h, access), a, nil
}

// Create makes a regular file and opens it. It is EEXIST if the name is taken.
func (c Caller) Create(dir nfsclient.Handle, name string, s nfsclient.Settings, access Access) (*File, Made, error) {
	var m Made
	err := c.client.callAs(c.ctx, func(in *session) (request, error) {
		return request{cred: c.user, changes: true, steps: []compound.Step{
			compound.PutFH(dir), compound.Open(in.passingOwner(), uint32(access), compound.New(name, s, true), nil),
			compound.GetFH(&m.Handle),
		}, extras: append([]compound.Step{compound.Close(wire.CurrentState)}, m.extras(dir)...)}, nil
	})
	if err != nil {
		return nil, m, err
	}
	return c.newFile(m.Handle, access), m, nil
}

var passingOwners atomic.Uint64

// passingOwner is for an open that its own call closes, and that must not close another's.
func (s *session) passingOwner() compound.Owner {
	return compound.Owner{ClientID: s.identity.ClientID, Name: strconv.FormatUint(passingOwners.Add(1), 10)}
}

// openOwner is for the opens that carry locks.
func (s *session) openOwner() compound.Owner {
	return compound.Owner{ClientID: s.identity.ClientID, Name: "locks"}
}

func (c Caller) newFile(h nfsclient.Handle, access Access) *File {
	c.client.mu.Lock()
	f := c.client.filesByHandle[h]
	if f == nil {
		f = &file{client: c.client, handle: h, turn: make(chan struct{}, 1), owners: map[string]*lockOwner{}}
		f.writes.file = f
		c.client.filesByHandle[h] = f
	}
	f.users++
	c.client.mu.Unlock()
	told := f.writes.failuresTold()
	return &File{file: f, user: c.user, access: access, toldWrite: told, toldSync: told}
}

// fileOf returns nil for a file that is not open.
func (c *Client) fileOf(h nfsclient.Handle) *file {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.filesByHandle[h]
}

func (c *Client) openFiles() []*file {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.filesByHandle))
}

// stateFor returns the state id for a read or a write, or for neither with an access of 0. A file that
// has locks uses its open's, which the server refuses once it has given them away. F may be nil.
func (f *file) stateFor(access uint32) (wire.StateID, error) {
	if f == nil || access == 0 {
		return wire.AnonymousState, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	id := wire.AnonymousState
	for _, o := range f.owners {
		if o.isLost {
			return id, syscall.EIO
		}
		if len(o.held) > 0 && f.open.access&access != 0 {
			id = f.open.id
		}
	}
	return id, nil
}

// Close is Flush, and then lets go of the file. The last File's Close frees any locks that are left.
// That goes on even if ctx ends.
func (o *File) Close(ctx context.Context) error {
	_, err := finishAnyway(ctx, func() (none struct{}, _ error) {
		err := o.Flush(context.Background())
		o.file.release()
		return none, err
	})
	return err
}

func (f *file) release() {
	c := f.client
	f.turn <- struct{}{}
	defer func() { <-f.turn }()
	c.mu.Lock()
	f.users--
	isLast := f.users == 0
	c.mu.Unlock()
	if !isLast {
		return
	}
	f.closeOnServer()
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.users == 0 { // or else it was opened again meanwhile
		delete(c.filesByHandle, f.handle)
	}
}

// closeOnServer ends the open, if there is one, and its locks with it. The caller has the turn.
func (f *file) closeOnServer() {
	f.mu.Lock()
	hasState := f.open.id != wire.StateID{} || len(f.owners) > 0 // a recovery has no id until it ends
	f.mu.Unlock()
	if !hasState {
		return
	}
	// If this is refused, the open has gone with its file.
	_ = f.client.callAs(context.Background(), func(*session) (request, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		clear(f.owners) // so a recovery takes nothing back
		if f.open.id == (wire.StateID{}) {
			return request{}, errNothingHeld
		}
		steps := []compound.Step{compound.PutFH(f.handle), compound.Close(f.open.id)}
		return request{cred: f.open.cred, steps: steps, changes: true}, nil
	})
	f.edit(func() { f.open = serverOpen{} })
}
