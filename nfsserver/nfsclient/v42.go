package nfsclient

import (
	"syscall"

	"github.com/nestfs/nestfs/nfsserver/internal/compound"
)

// SetXattr makes or replaces an extended attribute, whose name lacks the prefix "user.".
// It needs version 4.2, and is EOPNOTSUPP without it.
func (c *Client) SetXattr(h Handle, name string, value []byte) error {
	if c.session == nil || c.session.minor < 2 {
		return syscall.EOPNOTSUPP
	}
	return version4{c.link}.on(h, compound.SetXattr(name, value, 0))
}
