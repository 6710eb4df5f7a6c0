package hardclient

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// A Lock is a range, and who wants or holds it. One owner's locks merge and split as POSIX's do,
// through whichever File they are taken. An owner's name has at most 64 bytes.
type Lock struct {
	Owner string
	Range
}

// A lockOwner is one owner's state on one file. file.mu guards it.
type lockOwner struct {
	id     wire.StateID // zero if the server knows none of its locks
	held   ranges
	asked  *Range // while a request is under way
	isLost bool
}

func (s *session) lockOwner(name string) compound.Owner {
	return compound.Owner{ClientID: s.identity.ClientID, Name: name}
}

// Lock takes a lock, or is EAGAIN if another owner is in the way. It returns the file's attributes
// under the lock, if the server gave them. If ctx ends first the lock may still be taken, so unlock it.
func (o *File) Lock(ctx context.Context, l Lock) (nfsclient.Attr, error) {
	return o.lock(ctx, l, false)
}

func (o *File) lock(ctx context.Context, l Lock, waits bool) (nfsclient.Attr, error) {
	f := o.file
	return inTurn(ctx, f, func() (a nfsclient.Attr, err error) {
		f.edit(func() {
			if f.owners[l.Owner] == nil {
				f.owners[l.Owner] = &lockOwner{}
			}
			f.owners[l.Owner].asked = &l.Range
		})
		defer f.tidy(l.Owner)
		a, err = o.request(l, waits, compound.Current)
		isRefused := err == syscall.EACCES || err == syscall.EROFS
		switch {
		case isRefused && l.Exclusive && o.access&WriteOnly == 0:
			return a, syscall.EBADF
		case isRefused: // the file's mode has changed since it was opened
			return o.request(l, waits, compound.Previous)
		}
		return a, err
	})
}

// inTurn runs a change of locks, which is never given up half done. What was
// written before it is committed first, as another client may be next.
func inTurn[T any](ctx context.Context, f *file, change func() (T, error)) (T, error) {
	return finishAnyway(ctx, func() (T, error) {
		f.turn <- struct{}{}
		defer func() { <-f.turn }()
		_ = f.writes.awaitCommitted(context.Background()) // only a context's end fails it
		return change()
	})
}

// request asks the server for a lock. It opens the file there with a claim, if it has to.
func (o *File) request(l Lock, waits bool, claim compound.Claim) (a nfsclient.Attr, _ error) {
	f := o.file
	needed := uint32(wire.ShareRead)
	if l.Exclusive || o.access == WriteOnly {
		needed = wire.ShareWrite
	}
	err := f.client.callAs(context.Background(), func(s *session) (request, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		owner := f.owners[l.Owner]
		if owner.isLost {
			return request{}, syscall.EIO
		}
		r := request{cred: o.user, steps: []compound.Step{compound.PutFH(f.handle)}, changes: true, under: f}
		locking := compound.Locking{
			Range: l.Range, Owner: s.lockOwner(l.Owner), Locks: owner.id, Open: f.open.id, Waits: waits,
		}
		if access := needed | uint32(o.access); f.open.id == (wire.StateID{}) || f.open.access&needed == 0 {
			locking.Open = wire.CurrentState
			r.steps = append(r.steps, compound.Open(s.openOwner(), access, claim, func(id wire.StateID) {
				f.noteOpen(serverOpen{id, s.identity.ClientID, access, o.user})
			}))
		}
		r.steps = append(r.steps, compound.Lock(locking, func(id wire.StateID) {
			f.edit(func() { owner.id, owner.held = id, owner.held.with(l.Range) })
		}))
		r.extras = []compound.Step{compound.GetAttr(&a)}
		return r, nil
	})
	if err == syscall.ENOSPC {
		return a, syscall.ENOLCK
	}
	return a, err
}

func (f *file) noteOpen(now serverOpen) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.id == f.open.id {
		now.access |= f.open.access
	}
	f.open = now
}

// tidy ends an owner's request, and forgets the owner if it holds nothing.
func (f *file) tidy(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.owners[name].asked = nil
	if len(f.owners[name].held) == 0 {
		delete(f.owners, name)
	}
}

// errNothingHeld ends an unlock or a close of which the server need not hear.
var errNothingHeld = errors.New("the server holds no such lock")

// Unlock frees a range, after what was written is committed. That goes on even if ctx ends.
func (o *File) Unlock(ctx context.Context, l Lock) error {
	f := o.file
	_, err := inTurn(ctx, f, func() (none struct{}, _ error) {
		if !o.Holds(Lock{l.Owner, Range{First: l.First, Last: l.Last}}) {
			return none, nil
		}
		defer f.tidy(l.Owner)
		return none, f.client.callAs(context.Background(), func(*session) (request, error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			owner := f.owners[l.Owner]
			owner.held = owner.held.without(l.Range)
			if owner.id == (wire.StateID{}) {
				return request{}, errNothingHeld
			}
			r := request{cred: o.user, changes: true, under: f}
			r.steps = []compound.Step{compound.PutFH(f.handle), compound.Unlock(owner.id, l.Range)}
			if len(owner.held) == 0 {
				r.extras = []compound.Step{compound.FreeStateID(owner.id)}
			}
			return r, nil
		})
	})
	if errors.Is(err, errNothingHeld) {
		return nil
	}
	return err
}

// Holds reports whether an owner has any part of a range. If the range is exclusive, only exclusive locks count.
func (o *File) Holds(l Lock) bool {
	f := o.file
	f.mu.Lock()
	defer f.mu.Unlock()
	owner := f.owners[l.Owner]
	return owner != nil && slices.ContainsFunc(owner.held, func(held Range) bool {
		return overlap(held, l.Range) && (held.Exclusive || !l.Exclusive)
	})
}

// TestLock returns a lock that is in the way of l. Its owner is "" if that is another client's.
func (o *File) TestLock(ctx context.Context, l Lock) (holder Lock, found bool, _ error) {
	f := o.file
	f.edit(func() {
		for name, other := range f.owners {
			if r, blocks := other.held.blocking(l.Range); blocks && name != l.Owner && !other.isLost {
				holder, found = Lock{name, r}, true
			}
		}
	})
	if found {
		return holder, true, nil
	}
	err := f.client.callAs(ctx, func(s *session) (request, error) {
		return request{cred: o.user, steps: []compound.Step{
			compound.PutFH(f.handle), compound.TestLock(s.lockOwner(l.Owner), l.Range, &holder.Range),
		}}, nil
	})
	if err == syscall.EAGAIN {
		return holder, true, nil
	}
	return holder, false, err
}
