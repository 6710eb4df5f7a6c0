//go:build linux

package crash

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// A node is a client that does what a hard mount does: it sends a call that had
// no reply again, byte for byte, on a new connection.
type node struct {
	*nfsclient.Client
	t       *testing.T
	server  *rig.Server
	version string
	root    nfsclient.Handle

	losesReply atomic.Bool
	// lost says that a reply is missing, and whether the server had sent it.
	lost chan bool
	// again gives the address from which to repeat the call.
	again chan string
}

func newNode(t *testing.T, s *rig.Server, version string) *node {
	n := &node{t: t, server: s, version: version, lost: make(chan bool, 1), again: make(chan string)}
	l := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer l.Close()
	ours := must.Get(net.Dial("tcp", l.Addr().String()))(t)
	go n.relay(must.Get(l.Accept())(t))
	n.Client = inVersion(t, nfsclient.New(ours, patience), version).As(user, user)
	n.root = must.Get(n.Mount("/"))(t)
	return n
}

func inVersion(t *testing.T, c *nfsclient.Client, version string) *nfsclient.Client {
	if version == "3" {
		return c
	}
	return must.Get(c.Version42(fmt.Sprint("node-", rand.Uint64())))(t)
}

func (n *node) relay(client net.Conn) {
	defer client.Close()
	server, err := n.dial("127.0.0.1")
	for err == nil {
		var call, reply []byte
		if call, err = readRecord(client); err != nil {
			break
		}
		reply, err = exchange(server, call)
		for n.losesReply.Swap(false) {
			server.Close()
			n.lost <- err == nil
			if server, err = n.dial(<-n.again); err != nil {
				return
			}
			reply, err = exchange(server, call)
		}
		if err == nil {
			_, err = client.Write(reply)
		}
	}
	if server != nil {
		server.Close()
	}
}

func (n *node) dial(from string) (net.Conn, error) {
	return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", n.server.Addr())
}

func exchange(server net.Conn, call []byte) ([]byte, error) {
	if _, err := server.Write(call); err != nil {
		return nil, err
	}
	return readRecord(server)
}

// readRecord returns a record of one fragment, with its mark.
func readRecord(r io.Reader) ([]byte, error) {
	record := make([]byte, 4)
	if _, err := io.ReadFull(r, record); err != nil {
		return nil, err
	}
	record = append(record, make([]byte, binary.BigEndian.Uint32(record)&^(1<<31))...)
	_, err := io.ReadFull(r, record[4:])
	return record, err
}

// A lostCall is one whose reply does not arrive.
type lostCall struct {
	*node
	call   call
	answer chan answer
}

type call func(*nfsclient.Client) (nfsclient.Handle, error)

type answer struct {
	handle nfsclient.Handle
	err    error
}

func (n *node) send(c call) lostCall {
	lc := lostCall{n, c, make(chan answer, 1)}
	n.losesReply.Store(true)
	go func() {
		h, err := c(n.Client)
		lc.answer <- answer{h, err}
	}()
	return lc
}

// wasAnswered waits until the server has replied or died.
func (lc lostCall) wasAnswered() bool { return <-lc.lost }

// repeatInVain repeats the call, and loses that reply too.
func (lc lostCall) repeatInVain(from string) {
	lc.losesReply.Store(true)
	lc.again <- from
	must.Equal(lc.t, "the repeated call was answered", lc.wasAnswered(), true)
}

// repeat returns the call's answer, and ends the node. Like Linux, it makes the
// call as a new one if it is told that its session is gone.
func (lc lostCall) repeat(from string) answer {
	defer lc.Close()
	lc.again <- from
	a := <-lc.answer
	if a.err != nil && strings.Contains(a.err.Error(), "badsession") {
		fresh := newNode(lc.t, lc.server, lc.version)
		defer fresh.Close()
		a.handle, a.err = lc.call(fresh.Client)
	}
	return a
}
