//go:build linux

package admin

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
)

// A relay lets the simple client outlive its streams, as one that recovers does.
// It passes on one call at a time, and sends it unchanged on a new stream if the old one has ended.
type relay struct {
	dial func() (net.Conn, error)

	mu     sync.Mutex
	stream net.Conn
	// inPlaceOfReply, if not nil, is called once, when the server has answered and the answer is lost.
	inPlaceOfReply func()
}

func (r *relay) run(client net.Conn) {
	defer client.Close()
	defer r.drop()
	for {
		call, err := readRecord(client)
		if err != nil {
			return
		}
		reply, err := r.exchange(call)
		if err != nil {
			return
		}
		_, _ = client.Write(reply) // a failure ends the next read too
	}
}

func (r *relay) exchange(call []byte) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream != nil {
		reply, err := r.send(call)
		if err == nil && r.inPlaceOfReply == nil {
			return reply, nil
		}
		r.stream.Close()
	}
	if r.inPlaceOfReply != nil {
		r.inPlaceOfReply()
		r.inPlaceOfReply = nil
	}
	var err error
	if r.stream, err = r.dial(); err != nil {
		return nil, err
	}
	return r.send(call)
}

func (r *relay) send(call []byte) ([]byte, error) {
	if _, err := r.stream.Write(call); err != nil {
		return nil, err
	}
	return readRecord(r.stream)
}

func (r *relay) drop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream != nil {
		r.stream.Close()
	}
}

func (r *relay) loseNextReply(meanwhile func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inPlaceOfReply = meanwhile
}

// readRecord returns a record of one fragment, with its mark.
func readRecord(in io.Reader) ([]byte, error) {
	mark := make([]byte, 4)
	if _, err := io.ReadFull(in, mark); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(mark)&^(1<<31))
	_, err := io.ReadFull(in, body)
	return append(mark, body...), err
}
