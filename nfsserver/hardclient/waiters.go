package hardclient

import (
	"context"
	"syscall"
	"time"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// askAgainAfter is for a server that has no room for another waiter, or whose callback was lost.
const askAgainAfter = 5 * time.Second

// A waiter sleeps until the server says that its lock may be free.
type waiter struct {
	handle nfsclient.Handle
	owner  string
	woken  chan struct{} // has room for one signal
}

// WaitLock is Lock, but waits while another owner is in the way.
// If interrupt is closed, it is EINTR when it would wait, and has then taken nothing.
func (o *File) WaitLock(ctx context.Context, l Lock, interrupt <-chan struct{}) (nfsclient.Attr, error) {
	c := o.file.client
	w := &waiter{o.file.handle, l.Owner, make(chan struct{}, 1)}
	c.mu.Lock()
	c.waiters[w] = struct{}{}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiters, w)
	}()
	for {
		a, err := o.lock(ctx, l, true)
		if err != syscall.EAGAIN {
			return a, err
		}
		select {
		case <-w.woken:
		case <-time.After(askAgainAfter):
		case <-c.life.Done():
		case <-interrupt:
			return a, syscall.EINTR
		case <-ctx.Done():
			return a, context.Cause(ctx)
		}
	}
}

func (c *Client) wake(h nfsclient.Handle, owner string) {
	c.wakeThose(func(w *waiter) bool { return w.handle == h && w.owner == owner })
}

func (c *Client) wakeAll() { c.wakeThose(func(*waiter) bool { return true }) }

func (c *Client) wakeThose(matches func(*waiter) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for w := range c.waiters {
		if !matches(w) {
			continue
		}
		select {
		case w.woken <- struct{}{}:
		default:
		}
	}
}

func (c *Client) hasWaiters() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waiters) > 0
}
