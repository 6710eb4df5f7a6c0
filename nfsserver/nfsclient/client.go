// Package nfsclient is a small NFS client in user space, for checking and measuring
// a server, and for copying files in version 3. It caches nothing and retries nothing.
// A refusal comes back as the errno that the kernel's client would give, but
// for "try later", which is EAGAIN.
package nfsclient

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
)

// allAccess has the six bits of ACCESS that both versions know.
const allAccess = 0x3f

// A Client is one connection, and the user that its calls claim to be from.
// Any number of goroutines may use it at once.
type Client struct {
	Calls
	link
}

// A link is what each version needs to make a call.
type link struct {
	conn    *rpc.Client
	cred    rpc.Cred
	session *session // nil in version 3
}

func (l link) client() *Client {
	if l.session != nil {
		return &Client{version4{l}, l}
	}
	return &Client{version3{l}, l}
}

// Dial connects to a host and port, as root. A call fails when it has had no
// reply within the timeout, or within a minute if that is 0.
func Dial(ctx context.Context, addr string, timeout time.Duration) (*Client, error) {
	conn, err := (&net.Dialer{Timeout: cmp.Or(timeout, time.Minute)}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return New(conn, timeout), nil
}

// New is Dial for a connection that exists. The client takes it over.
func New(conn net.Conn, timeout time.Duration) *Client {
	return link{conn: rpc.NewClient(conn, cmp.Or(timeout, time.Minute))}.client()
}

// As returns a client for another user on the same connection.
func (c *Client) As(uid, gid uint32, groups ...uint32) *Client {
	return link{c.conn, rpc.Cred{UID: uid, GID: gid, Groups: groups}, c.session}.client()
}

// Version41 returns a client that speaks version 4.1 on the same connection, as
// the host with that name. Its session ends if it makes no call for the server's lease.
func (c *Client) Version41(host string) (*Client, error) { return c.inSession(host, 1) }

// Version42 is Version41 for version 4.2, which has extended attributes.
func (c *Client) Version42(host string) (*Client, error) { return c.inSession(host, 2) }

func (c *Client) inSession(host string, minor uint32) (*Client, error) {
	s, err := newSession(c.conn, host, minor)
	if err != nil {
		return nil, fmt.Errorf("start an NFSv4.%d session: %w", minor, err)
	}
	return link{c.conn, c.cred, s}.client(), nil
}

// Close closes the connection.
func (c *Client) Close() error {
	if c.session != nil {
		c.session.end()
	}
	return c.conn.Close()
}
