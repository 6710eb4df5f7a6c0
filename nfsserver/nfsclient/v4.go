package nfsclient

import (
	"strings"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// version4 makes a Client's calls in NFSv4.1 or 4.2. It keeps a file open only to
// lock it, and reads and writes under the anonymous state id.
type version4 struct{ link }

// on makes a call that begins at a file.
func (c version4) on(h Handle, steps ...step) error {
	return c.session.do(rpc.Request{Cred: c.cred}, append([]step{putFH(h)}, steps...)...)
}

func putFH(h Handle) step { return named(wire.OpPutFH, string(h)) }

func getFH(h *Handle) step {
	return step{op: wire.OpGetFH, results: func(d *xdr.Decoder) { *h = Handle(d.Opaque(wire.MaxHandle4)) }}
}

// named is a step whose arguments are all texts.
func named(op wire.Op, texts ...string) step {
	return step{op: op, args: func(e *xdr.Encoder) {
		for _, text := range texts {
			e.Text(text)
		}
	}}
}

func (c version4) Mount(path string) (root Handle, err error) {
	steps := []step{{op: wire.OpPutRootFH}}
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		steps = append(steps, named(wire.OpLookup, name))
	}
	err = c.session.do(rpc.Request{Cred: c.cred}, append(steps, getFH(&root))...)
	return root, err
}

func (c version4) read(h Handle, p []byte, offset uint64) (n int, err error) {
	err = c.on(h, step{wire.OpRead, func(e *xdr.Encoder) {
		wire.AnonymousState.Write(e)
		e.Uint64(offset)
		e.Uint32(uint32(len(p)))
	}, func(d *xdr.Decoder) {
		d.Bool() // eof
		n = copy(p, d.Opaque(len(p)))
	}})
	return n, err
}

func (c version4) write(
	h Handle, p []byte, offset uint64, how uint32,
) (count, committed uint32, verifier uint64, err error) {
	err = c.session.do(rpc.Request{Cred: c.cred, Payload: p}, putFH(h), step{wire.OpWrite, func(e *xdr.Encoder) {
		wire.AnonymousState.Write(e)
		e.Uint64(offset)
		e.Uint32s(how, uint32(len(p)))
	}, func(d *xdr.Decoder) { count, committed, verifier = d.Uint32(), d.Uint32(), d.Uint64() }})
	return count, committed, verifier, err
}

func (c version4) Commit(h Handle) (verifier uint64, err error) {
	err = c.on(h, step{
		wire.OpCommit, func(e *xdr.Encoder) { e.Uint32s(0, 0, 0) }, func(d *xdr.Decoder) { verifier = d.Uint64() },
	})
	return verifier, err
}

func (c version4) Readlink(h Handle) (target string, err error) {
	err = c.on(h, step{op: wire.OpReadlink, results: func(d *xdr.Decoder) { target = d.Text(maxPath) }})
	return target, err
}
