//go:build linux

package copytest

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/test/must"
)

// A Meddler is given each NFSv3 call. Forward has the server run it, and returns its results.
// What the meddler returns goes to the client; for nil, the connection breaks instead.
type Meddler func(procedure gonfs.NFSProcedure, forward func() []byte) []byte

// Relay returns the URL of the top of a server that is reached through a meddler, one call at a time.
func (s *Server) Relay(meddle Meddler) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(s.t, err)
	s.t.Cleanup(func() { l.Close() })
	var turn sync.Mutex
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go s.relayCalls(client, func(procedure gonfs.NFSProcedure, forward func() []byte) []byte {
				turn.Lock()
				defer turn.Unlock()
				return meddle(procedure, forward)
			})
		}
	}()
	return "nfs://" + l.Addr().String() + "/"
}

func (s *Server) relayCalls(client net.Conn, meddle Meddler) {
	const programAt, versionAt, procedureAt, resultsAt, nfs = 16, 20, 24, 28, 100003
	defer client.Close()
	server, err := net.Dial("tcp", "127.0.0.1:"+s.Port)
	if err != nil {
		return
	}
	defer server.Close()
	for call := readRecord(client); call != nil; call = readRecord(client) {
		word := func(at int) uint32 { return binary.BigEndian.Uint32(call[at:]) }
		exchange := func() []byte {
			_, _ = server.Write(call) // the reading fails too
			return readRecord(server)
		}
		if word(programAt) != nfs || word(versionAt) != 3 {
			_, _ = client.Write(exchange()) // likewise
			continue
		}
		results := meddle(gonfs.NFSProcedure(word(procedureAt)), func() []byte {
			if reply := exchange(); reply != nil {
				return reply[resultsAt:]
			}
			return nil
		})
		if results == nil {
			return
		}
		accepted := Words(1<<31|uint32(resultsAt-4+len(results)), word(4), 1, 0, 0, 0, 0)
		_, _ = client.Write(slices.Concat(accepted, results)) // likewise
	}
}

// readRecord returns a record of one fragment with its mark, or nil.
func readRecord(r io.Reader) []byte {
	record := make([]byte, 4)
	if _, err := io.ReadFull(r, record); err != nil {
		return nil
	}
	record = append(record, make([]byte, binary.BigEndian.Uint32(record)&^(1<<31))...)
	if _, err := io.ReadFull(r, record[4:]); err != nil {
		return nil
	}
	return record
}

// Words encodes numbers as XDR does.
func Words(values ...uint32) (encoded []byte) {
	for _, v := range values {
		encoded = binary.BigEndian.AppendUint32(encoded, v)
	}
	return encoded
}

// AtCall runs meddle in place of a procedure's nth call. The test fails if there is no such call.
func AtCall(t *testing.T, wanted gonfs.NFSProcedure, nth int, meddle func(forward func() []byte) []byte) Meddler {
	reached := make(chan struct{})
	t.Cleanup(func() {
		select {
		case <-reached:
		default:
			t.Errorf("too few calls of %v were made", wanted)
		}
	})
	return func(procedure gonfs.NFSProcedure, forward func() []byte) []byte {
		if procedure == wanted {
			if nth--; nth == 0 {
				close(reached)
				return meddle(forward)
			}
		}
		return forward()
	}
}
