//go:build linux

package rpc

import "sync/atomic"

// maxSpareLeaders is as many as one busy connection can use.
const maxSpareLeaders = maxDetachedPerConn

// leaders runs the goroutines that lead connections. One whose call has ended
// waits to lead again: a connection changes its leader for each call that syncs,
// and a new goroutine would have to grow its stack each time.
type leaders struct {
	spare   atomic.Int32
	work    chan *conn
	stopped <-chan struct{}
}

func (ls *leaders) start(c *conn) {
	select {
	case ls.work <- c:
	default:
		go func() {
			for ; c != nil; c = ls.await() {
				c.lead()
			}
		}()
	}
}

// await returns a connection to lead, or nil if the goroutine is not needed.
func (ls *leaders) await() *conn {
	defer ls.spare.Add(-1)
	if ls.spare.Add(1) > maxSpareLeaders {
		return nil
	}
	select {
	case c := <-ls.work:
		return c
	case <-ls.stopped:
		return nil
	}
}
