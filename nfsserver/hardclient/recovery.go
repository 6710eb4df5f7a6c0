package hardclient

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// awaitRecovery has a session replaced, unless another caller has.
func (c *Client) awaitRecovery(ctx context.Context, old *session) error {
	old.replacing.Do(func() { go c.replace(old) })
	select {
	case <-old.replaced:
	case <-c.life.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return context.Cause(c.life)
}

// replace shuts the gate until there is a new session, or the client has ended.
func (c *Client) replace(old *session) {
	defer close(old.replaced)
	if c.gate.Acquire(c.life, int64(old.Slots)) != nil {
		return
	}
	defer func() { c.gate.Release(int64(c.session.Load().Slots)) }()
	_ = old.send(compound.DestroySession(old.Session)) // it is usually gone
	began := time.Now()
	for tries := 1; ; tries++ {
		s, err := c.newSession(old.number + 1)
		if err == nil {
			c.session.Store(s)
			c.wakeAll() // the server has forgotten who waits
			return
		}
		if c.isTiredSince(began) {
			c.link.Close(fmt.Errorf("start an NFSv4.2 session: %w", err))
		}
		if tries > 1 { // one failure is just another restart
			c.noteAway(err)
		}
		if wait.Sleep(c.life, min(time.Duration(tries)*laterBy, time.Second)) != nil {
			return
		}
	}
}

// newSession introduces the client, and takes back what the server has forgotten.
func (c *Client) newSession(number uint64) (*session, error) {
	s := &session{link: c.link, number: number, replaced: make(chan struct{})}
	if err := s.send(compound.ExchangeID(c.owner, c.verifier, &s.identity)); err != nil {
		return nil, err
	}
	if err := s.send(compound.CreateSession(s.identity, true, &s.Session)); err != nil {
		return nil, err
	}
	for i := range s.Slots {
		s.free = append(s.free, &compound.Slot{Number: s.Slots - 1 - i})
	}
	if err := c.reclaim(s); err != nil {
		_ = s.send(compound.DestroySession(s.Session)) // a server allows a client only a few
		return nil, err
	}
	return s, nil
}

func (c *Client) reclaim(s *session) error {
	for _, f := range c.openFiles() {
		if err := f.reclaim(s); err != nil {
			return err
		}
	}
	err := s.alone(request{steps: []compound.Step{compound.ReclaimComplete()}})
	if errors.Is(err, wire.ErrCompleteAlready) {
		return nil
	}
	return err
}

// alone makes a call while the gate is shut.
func (s *session) alone(r request) error { return s.try(context.Background(), r, func() {}) }

// isRefusal reports whether an error is the server's answer to what was asked.
func isRefusal(err error) bool {
	switch err.(type) { //nolint:errorlint // a broken connection's errno is wrapped
	case syscall.Errno, wire.Status:
		return true
	}
	return false
}

// doubt has the next recovery take the file's state back, even if the server still knows the client.
func (f *file) doubt() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isDoubted = true
}

// reclaim takes back a file's open and its locks. It fails only if the session does.
func (f *file) reclaim(s *session) error {
	was, owners, isNeeded := f.forgetState(s)
	if !isNeeded {
		return nil
	}
	var open wire.StateID
	openErr := s.alone(request{cred: was.cred, steps: []compound.Step{
		compound.PutFH(f.handle),
		compound.Open(s.openOwner(), was.access, compound.Previous, func(id wire.StateID) { open = id }),
	}})
	if openErr != nil && !isRefusal(openErr) {
		return openErr
	}
	for name, o := range owners {
		err := openErr
		if err == nil {
			err = f.reclaimLocks(s, open, name, o.held)
		}
		// The server may have granted a request whose answer was lost, and so made a range shared.
		if isRefusal(err) && openErr == nil && o.asked != nil && !o.asked.Exclusive {
			err = f.reclaimLocks(s, open, name, o.held.with(*o.asked))
		}
		if isRefusal(err) {
			f.lose(name)
		} else if err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open.id, f.open.clientID, f.isDoubted = open, s.identity.ClientID, false
	return nil
}

// forgetState drops the state ids that do not count in a new session. It returns what is to be taken back.
func (f *file) forgetState(s *session) (_ serverOpen, owners map[string]lockOwner, isNeeded bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open.clientID == s.identity.ClientID && !f.isDoubted {
		return f.open, nil, false
	}
	f.open.id, owners = wire.StateID{}, map[string]lockOwner{}
	for name, o := range f.owners {
		o.id = wire.StateID{}
		if len(o.held) > 0 && !o.isLost {
			owners[name] = *o
		}
	}
	return f.open, owners, len(owners) > 0
}

func (f *file) reclaimLocks(s *session, open wire.StateID, name string, held ranges) error {
	for _, r := range held {
		f.mu.Lock()
		o, cred := f.owners[name], f.open.cred
		l := compound.Locking{Range: r, Owner: s.lockOwner(name), Locks: o.id, Open: open, Reclaim: true}
		f.mu.Unlock()
		err := s.alone(request{cred: cred, steps: []compound.Step{
			compound.PutFH(f.handle), compound.Lock(l, func(id wire.StateID) { f.edit(func() { o.id = id }) }),
		}})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *file) lose(owner string) {
	f.edit(func() { f.owners[owner].isLost = true })
	f.client.warn("a lock was lost, as the server gave it to another or its file is gone; " +
		"that file cannot be read or written here until the program unlocks or closes it")
}
