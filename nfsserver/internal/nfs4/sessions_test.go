//go:build linux

package nfs4

import (
	"bytes"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func introduced(id []byte, sequence, flags uint32) []byte {
	const nonPNFS = 0x10000
	server := text(string(identity))
	return did(opExchangeID, id, words(sequence, nonPNFS|flags, 0), hypers(0), server, server, words(0))
}

func TestExchangeID(t *testing.T) {
	const update, confirmed = 0x4000_0000, 0x8000_0000
	f := newFixture(t)
	f.alone(exchangeID("a", 1, update)).is("there is nothing to update", failed(opExchangeID, noEnt))
	f.alone(exchangeID("a", 1, confirmed)).is("only a server sets this flag", failed(opExchangeID, inval))
	f.alone(op(opExchangeID, hypers(1), text("a"), words(0, 1))).is("no Kerberos", failed(opExchangeID, inval))
	f.alone(op(opExchangeID, hypers(1), words(2000))).is("an oversized name", failed(opExchangeID, badXDR))

	r := f.alone(exchangeID("a", 1, 0))
	first := r.chosen(opExchangeID, 8)
	r.is("a new client is unconfirmed", introduced(first, 1, 0))
	c := f.connect("a")
	f.alone(createSession(first, 1, 0, usualChannel)).is("it was replaced", failed(opCreateSession, staleClientID))
	f.alone(exchangeID("a", 1, 0)).is("a confirmed one keeps its id", introduced(c.id, 2, confirmed))
	f.alone(exchangeID("a", 2, update)).is("an update with another verifier", failed(opExchangeID, notSame))

	rebooted := f.alone(exchangeID("a", 2, 0)).chosen(opExchangeID, 8)
	c.do().is("a restart counts only once it is confirmed")
	f.alone(createSession(rebooted, 1, 0, usualChannel)).chosen(opCreateSession, 16)
	c.isForgotten("and then ends the old sessions")
}

func TestExchangeIDTakesOnlyTheFlagsOfItsMinorVersion(t *testing.T) {
	const refer, migrate, bindPrincipal, nonPNFS, metadata, data = 1, 2, 0x100, 0x1_0000, 0x2_0000, 0x4_0000
	const fenceOps, update = 4, 0x4000_0000
	const of41 = refer | migrate | bindPrincipal | nonPNFS | metadata | data | update
	f := newFixture(t)
	c := f.connect("a")
	for minor, defined := range map[uint32]uint32{1: of41, 2: of41 | fenceOps} {
		for bit := range 32 {
			flag, want := uint32(1)<<bit, failed(opExchangeID, inval)
			if flag&defined != 0 {
				want = introduced(c.id, 2, 0x8000_0000)
			}
			f.serve(0, request(minor, exchangeID("a", 1, flag))).is(fmt.Sprintf("%#x in 4.%d", flag, minor), want)
		}
	}
}

func TestAChannelThatCouldCarryNoCallIsRefused(t *testing.T) {
	f := newFixture(t)
	id := f.alone(exchangeID("a", 1, 0)).chosen(opExchangeID, 8)
	create := func(fore, back []byte) reply {
		return f.alone(op(opCreateSession, id, words(1, 0), fore, back, callbacks))
	}
	for rule, useless := range map[string][]byte{
		"tiny requests": channel(20, 4096, 0, 2, 1),
		"tiny replies":  channel(4096, 20, 0, 2, 1),
		"only SEQUENCE": channel(4096, 4096, 0, 1, 1),
		"no slot":       channel(4096, 4096, 0, 2, 0),
	} {
		create(useless, backChannel).is(rule+" to the server", failed(opCreateSession, tooSmall))
		create(usualChannel, useless).is(rule+" to the client", failed(opCreateSession, tooSmall))
	}
	linuxs := channel(4096, 4096, 0, 2, 16)
	create(usualChannel, linuxs).chosen(opCreateSession, 16)
}

func TestCreateSession(t *testing.T) {
	f := newFixture(t)
	id := f.alone(exchangeID("a", 1, 0)).chosen(opExchangeID, 8)
	f.alone(createSession(id, 2, 0, usualChannel)).is("misordered", failed(opCreateSession, seqMisordered))
	f.alone(createSession(id, 1, 8, usualChannel)).is("an unknown flag", failed(opCreateSession, inval))

	const persist, most = 1, math.MaxUint32
	greedy := createSession(id, 1, persist, channel(most, most, most, most, most))
	r := f.alone(greedy)
	granted := did(opCreateSession, r.chosen(opCreateSession, 16), words(1, 0),
		channel(rpc.MaxMessage, rpc.MaxMessage, 2048, 64, 64), backChannel)
	r.is("limits are narrowed, and nothing persists", granted)
	f.alone(greedy).is("a retransmission", granted)

	for sequence := uint32(2); sequence <= 8; sequence++ {
		f.alone(createSession(id, sequence, 0, usualChannel)).chosen(opCreateSession, 16)
	}
	f.alone(createSession(id, 9, 0, usualChannel)).is("a ninth session", failed(opCreateSession, noSpc))
}

func TestDestroyingSessionsAndClients(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	destroy, dismiss := op(opDestroySession, c.session), op(opDestroyClientID, c.id)
	f.alone(dismiss).is("it has a session", failed(opDestroyClientID, clientIDBusy))
	c.do(destroy, op(opPutRootFH)).is("its own session ends a call", failed(opDestroySession, notOnlyOp))
	c.do(destroy).is("at the end", did(opDestroySession))
	f.alone(destroy).is("twice", failed(opDestroySession, badSession))
	f.alone(dismiss).is("with nothing left", did(opDestroyClientID))
	f.alone(dismiss).is("twice", failed(opDestroyClientID, staleClientID))

	c = f.connect("b")
	c.open("f", forRead)
	c.do(op(opDestroySession, c.session)).is("a session with an open", did(opDestroySession))
	f.alone(op(opDestroyClientID, c.id)).is("the open is left", failed(opDestroyClientID, clientIDBusy))
	if got := f.table.Counts(); got != (clients.Counts{Clients: 1, States: 1}) {
		t.Errorf("the table holds %+v", got)
	}
}

func TestBindingAndCallbackControl(t *testing.T) {
	const fore, both, backOrBoth = 1, 3, 7
	f := newFixture(t)
	c := f.connect("a")
	bind := func(direction uint32) []byte { return op(opBindConn, c.session, words(direction, 0)) }
	f.alone(bind(fore)).is("fore", did(opBindConn, c.session, words(fore, 0)))
	f.alone(bind(backOrBoth)).is("both, if it may", did(opBindConn, c.session, words(both, 0)))
	f.alone(bind(4)).is("no such direction", failed(opBindConn, badXDR))
	c.do(bind(fore)).is("it stands alone", failed(opBindConn, notOnlyOp))
	f.alone(op(opBindConn, anonymous, words(fore, 0))).is("no such session", failed(opBindConn, badSession))
	c.do(op(opBackchannelCtl, callbacks)).is("new credentials", did(opBackchannelCtl))
	c.do(op(opReclaimComplete, words(0))).is("reclaiming ends once", failed(opReclaimComplete, completeAlready))
}

func TestWhereAnOperationMayStand(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	root := op(opPutRootFH)
	for _, minor := range []uint32{0, 3} {
		got := f.serve(0, request(minor, root)).bytes
		if !bytes.Equal(got, join(words(minorVersMismatch), text("tag"), words(0))) {
			t.Errorf("minor version %d: got %x", minor, got)
		}
	}
	f.alone(root).is("outside a session", failed(opPutRootFH, opNotInSession))
	f.alone(exchangeID("b", 1, 0), root).is("without SEQUENCE, alone", failed(opExchangeID, notOnlyOp))
	c.do(c.sequenceOp(1, 1, 0)).is("a second SEQUENCE", failed(opSequence, sequencePos))
	c.do(op(2)).is("no such operation", failed(opIllegal, illegal))
	c.do(root, op(opGetDirDelegation)).is("one that we lack", did(opPutRootFH), failed(opGetDirDelegation, notSupp))
	c.do(op(opReadPlus)).is("one of 4.2 that we lack", failed(opReadPlus, notSupp))
	c.do(root, nil).is("fewer than announced", did(opPutRootFH), failed(opIllegal, badXDR))
	c.minor = 1
	c.do(op(opSeek)).is("one of 4.2, in 4.1", failed(opIllegal, illegal))
}

func TestASlotRunsEachCallOnce(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	at, remove, change := f.at("."), op(opRemove, text("f")), f.changeFrom(".")
	f.alone(c.sequenceOp(0, 1, 0)).is("a slot starts at 1", failed(opSequence, seqMisordered))
	f.alone(c.sequenceOp(1, slots, 0)).is("no such slot", failed(opSequence, badSlot))

	first := f.alone(c.sequenceOp(1, 1, 1), at, remove)
	removed := [][]byte{c.sequenceResult(1, 1), there, did(opRemove, change())}
	first.is("the call", removed...)
	f.alone(c.sequenceOp(3, 1, 1)).is("a number is skipped", failed(opSequence, seqMisordered))
	f.alone(c.sequenceOp(1, 1, 1), at, op(opRemove, text("l"))).is("another call", failed(opSequence, seqFalseRetry))
	f.serve(7, request(2, c.sequenceOp(1, 1, 1), at, remove)).is("another user", failed(opSequence, seqFalseRetry))
	f.alone(c.sequenceOp(1, 1, 1), at, remove).is("a retransmission, after those failures", removed...)

	f.pass(lease + 1)
	f.alone(c.sequenceOp(1, 1, 1), at, remove).is("after the lease has run out", removed...)
	f.restart()
	f.alone(c.sequenceOp(2, 1, 1), at, remove).is("but no new call", failed(opSequence, badSession))
}

func TestARetransmissionWaitsForItsOriginal(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	call, change := request(2, c.sequenceOp(1, 1, 1), f.at("."), op(opRemove, text("f"))), f.changeFrom(".")
	replies := make(chan reply)
	// A guard runs under its directory's lock, so the original cannot end before it does.
	_, err := f.a.As(volume.Cred{}, nil).SetAttr(inode.Root, inode.Settings{}, func(inode.Attr) bool {
		for range 4 {
			go func() { replies <- f.serve(0, call) }()
		}
		for range 100 { // so that they are all in, as a rule
			runtime.Gosched()
		}
		return false
	})
	must.Is(t, "the guarded change", err, volume.ErrChanged)
	for range 4 {
		(<-replies).is("each gets the one answer", c.sequenceResult(1, 1), there, did(opRemove, change()))
	}
}

func TestASessionsLimits(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	f.put("large", strings.Repeat("x", 5000))
	c.session = f.alone(createSession(c.id, 2, 0, channel(2048, 4096, 1024, 4, slots))).chosen(opCreateSession, 16)
	c.sequence = 0
	at, root := f.at("large"), op(opPutRootFH)
	read := func(size uint32) []byte { return op(opRead, anonymous, hypers(0), words(size)) }

	f.alone(c.sequenceOp(1, 0, 0), root, root, root, root).is("five operations", failed(opSequence, tooManyOps))
	f.alone(c.sequenceOp(1, 0, 0), at, op(opWrite, anonymous, hypers(0), words(0), text(strings.Repeat("y", 2048)))).
		is("an oversized request", failed(opSequence, reqTooBig))
	c.do(at, read(5000)).is("an oversized reply, in a slot that has not moved", there, failed(opRead, repTooBig))
	f.alone(c.sequenceOp(1, 1, 1), at, read(2000)).
		is("a reply too large to keep", c.sequenceResult(1, 1), there, failed(opRead, repTooBigToCache))

	c.do(at, read(2000)).is("one that need not be kept", there, did(opRead, words(0), text(strings.Repeat("x", 2000))))
	c.sequence--
	c.do(at, read(2000)).is("its retransmission", failed(opPutFH, retryUncachedRep))
}
