package nfsclient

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

// Lock takes a lock. It returns EAGAIN if another owner holds the range; if
// wait is set, only after as long as the server keeps the call open.
func (c *Client) Lock(h Handle, l Lock, wait bool) error {
	return c.version().Lock(h, l, wait)
}

// TestLock returns EAGAIN if another owner holds the range.
func (c *Client) TestLock(h Handle, l Lock) error {
	return c.version().TestLock(h, l)
}

// CancelLock ends a waiting Lock. It returns EAGAIN if the lock has been granted.
func (c *Client) CancelLock(h Handle, l Lock) error {
	return c.version().CancelLock(h, l)
}

// Unlock frees a range.
func (c *Client) Unlock(h Handle, l Lock) error {
	return c.version().Unlock(h, l)
}
