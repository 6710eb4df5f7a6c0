package hardclient

import (
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// The calls here need no File. If the file is open, they come after its writes, and obey its locks.

// afterWrites makes a call that changes nothing, once the server has a file's writes. F may be nil.
func (c Caller) afterWrites(f *file, call func() error) error {
	if f == nil {
		return call()
	}
	for {
		session := c.client.Recoveries()
		if err := f.writes.awaitSent(c.ctx, session); err != nil {
			return err
		}
		// A server that has restarted meanwhile may have lost them.
		if err := call(); c.client.Recoveries() == session {
			return err
		}
	}
}

// onData makes a call that needs a state id. The file is nil if it is not open.
func (c Caller) onData(f *file, access uint32, build func(wire.StateID) request) error {
	return c.client.callAs(c.ctx, func(*session) (request, error) {
		id, err := f.stateFor(access)
		r := build(id)
		r.cred, r.under = c.user, f
		return r, err
	})
}

// look is onData for one step that only reads.
func (c Caller) look(h nfsclient.Handle, step func(wire.StateID) compound.Step) error {
	f := c.client.fileOf(h)
	return c.afterWrites(f, func() error {
		return c.onData(f, wire.ShareRead, func(id wire.StateID) request {
			return request{steps: []compound.Step{compound.PutFH(h), step(id)}}
		})
	})
}

// GetAttr describes a file.
func (c Caller) GetAttr(h nfsclient.Handle) (a nfsclient.Attr, err error) {
	err = c.afterWrites(c.client.fileOf(h), func() error { return c.ask(compound.PutFH(h), compound.GetAttr(&a)) })
	return a, err
}

// Read fills p, unless the file ends first.
func (c Caller) Read(h nfsclient.Handle, p []byte, offset uint64) (total int, _ error) {
	for eof := false; total < len(p) && !eof; {
		var n int
		piece := p[total:min(len(p), total+rpc.MaxPayload)]
		err := c.look(h, func(id wire.StateID) compound.Step {
			return compound.Read(id, offset+uint64(total), piece, &n, &eof)
		})
		if err != nil {
			return total, err
		}
		total, eof = total+n, eof || n == 0
	}
	return total, nil
}

// Seek returns the first offset from this one on that is in a hole, or else in data.
// The end of the file is a hole. If there is no such offset, it is ENXIO.
func (c Caller) Seek(h nfsclient.Handle, offset uint64, hole bool) (found uint64, err error) {
	var eof bool
	err = c.look(h, func(id wire.StateID) compound.Step { return compound.Seek(id, offset, hole, &found, &eof) })
	if err == nil && eof && !hole {
		return 0, syscall.ENXIO
	}
	return found, err
}

// Commit returns when each of a file's writes so far is on the server's disk, or has failed.
// Only its Files are told of a failure.
func (c Caller) Commit(h nfsclient.Handle) error {
	if f := c.client.fileOf(h); f != nil {
		return f.writes.awaitCommitted(c.ctx)
	}
	return nil
}

// Allocate gives blocks to a range, or with punch makes it a hole.
func (c Caller) Allocate(h nfsclient.Handle, offset, length uint64, punch bool) error {
	if err := c.Commit(h); err != nil { // a write that was sent again would fill the hole
		return err
	}
	return c.onData(c.client.fileOf(h), wire.ShareWrite, func(id wire.StateID) request {
		steps := []compound.Step{compound.PutFH(h), compound.Allocate(id, offset, length, punch)}
		return request{steps: steps, changes: true}
	})
}

// SetAttr changes a file's attributes, and returns them if the server gave them. It also commits the file's writes.
func (c Caller) SetAttr(h nfsclient.Handle, s nfsclient.Settings) (after nfsclient.Attr, _ error) {
	f := c.client.fileOf(h)
	if f == nil {
		err := c.change([]compound.Step{compound.PutFH(h), compound.SetAttr(wire.AnonymousState, s)},
			compound.GetAttr(&after))
		return after, err
	}
	// The commit comes second, so that the server needs one sync for both. If it finds
	// writes lost, they are sent again, which changes the time or the size once more.
	for {
		resends := f.writes.progress().resends // another's commit can find them lost at any time
		if err := f.writes.awaitSent(c.ctx, c.client.Recoveries()); err != nil {
			return after, err
		}
		before := f.writes.progress()
		after, err := c.setAndCommit(f, s, before)
		if err == nil {
			err = f.writes.awaitCommitted(c.ctx)
		}
		if err != nil || before.isClean || f.writes.progress().resends == resends {
			return after, err
		}
	}
}

func (c Caller) setAndCommit(f *file, s nfsclient.Settings, p progress) (after nfsclient.Attr, _ error) {
	var access uint32
	if s.Size != nil {
		access = wire.ShareWrite
	}
	var verifier uint64
	err := c.onData(f, access, func(id wire.StateID) request {
		r := request{steps: []compound.Step{compound.PutFH(f.handle), compound.SetAttr(id, s)}, changes: true}
		if !p.isClean {
			r.extras = append(r.extras, compound.Commit(&verifier))
		}
		r.extras = append(r.extras, compound.GetAttr(&after))
		return r
	})
	if hasCommitted := err == nil && !p.isClean && after.Type != 0; hasCommitted {
		f.writes.noteCommit(p.acks, verifier)
	}
	return after, err
}
