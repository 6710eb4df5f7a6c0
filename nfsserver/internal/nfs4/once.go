//go:build linux

package nfs4

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// A client that is told that its session is gone sends its unanswered calls again
// as new ones. So a call that has made a change is never told so. It is recalled
// instead: its operations run without a client, and each change only repeats its
// first outcome. The client learns of its session with its next call.

// maxChangeResult bounds the result of an operation that makes a change.
const maxChangeResult = 64

// lostState is the state id of an open that has no record. Its first use fails,
// and the client then opens the file again.
var lostState = wire.StateID{Seq: 1, Key: wire.StateKey{0: 1}}

// recallChannel is what a recalled call has in place of its session's limits.
var recallChannel = wire.Channel{MaxResponse: 4 << 10, MaxCached: 4 << 10, MaxOps: 64}

// callKey returns the key of a call's receipts. Its last byte is left for an operation's index.
func callKey(use clients.SlotUse) receipts.Key {
	e := xdr.Encoder{Buf: make([]byte, 0, 32)}
	e.Fixed(use.Session[:])
	e.Uint32s(use.Slot, use.Sequence, use.Fingerprint)
	sum := sha256.Sum256(e.Buf)
	return receipts.Key(sum[:])
}

func operationKey(call receipts.Key, index uint32) receipts.Key {
	call[len(call)-1] = byte(index)
	return call
}

// hasReceipt reports whether any of the call's operations has one.
func (c *compound) hasReceipt() bool {
	key := callKey(c.use)
	for index := range c.count {
		if c.program.Receipts.Has(operationKey(key, index)) {
			return true
		}
	}
	return false
}

// once enters the current file's volume for an operation that must not run twice.
// Such an operation is refused for the size of its reply before it runs, not after.
func (c *compound) once() (volume.Call, error) {
	terms := c.current.export.Terms(volume.Cred(c.Cred), c.Call)
	terms.Once = receipts.Call{Key: operationKey(callKey(c.use), c.index), Connection: c.Connection()}
	terms.OnlyRepeat = c.isRecalled
	return c.current.export.Volume.Enter(terms), c.checkRoom(maxChangeResult)
}

// enterOnce is enter for an operation that must not run twice.
func (c *compound) enterOnce() (volume.Call, error) {
	if _, err := c.enter(wire.ErrROFS); err != nil {
		return volume.Call{}, err
	}
	return c.once()
}

// enterBothOnce is enterBoth for an operation that must not run twice.
func (c *compound) enterBothOnce() (volume.Call, error) {
	if _, err := c.enterBoth(wire.ErrROFS); err != nil {
		return volume.Call{}, err
	}
	return c.once()
}

// canRecall reports whether an operation can run without a client, and does nothing new.
func canRecall(op wire.Op) bool {
	switch op {
	case wire.OpPutFH, wire.OpPutRootFH, wire.OpPutPubFH, wire.OpGetFH, wire.OpSaveFH, wire.OpRestoreFH,
		wire.OpLookup, wire.OpLookupP, wire.OpGetattr, wire.OpAccess, wire.OpOpen, wire.OpClose,
		wire.OpCreate, wire.OpRemove, wire.OpRename, wire.OpLink, wire.OpSetattr,
		wire.OpSetxattr, wire.OpRemovexattr:
		return true
	}
	return false
}

// recall runs an operation of a recalled call. If that gives no outcome, and none
// came before, the whole call is to be refused at its SEQUENCE.
func (c *compound) recall(op wire.Op) error {
	err := volume.ErrNotRun
	if canRecall(op) {
		err = operations[op].run(c)
	}
	switch {
	case err == nil:
		c.hasRecalled = c.hasRecalled || c.program.Receipts.Has(operationKey(callKey(c.use), c.index))
		return nil
	case errors.Is(err, volume.ErrNotRun):
		c.refusal = wire.ErrBadSession
	case errors.Is(err, context.Canceled), wire.StatusOf(err) == wire.ErrDelay:
		c.refusal = wire.ErrDelay // at SEQUENCE, this makes a client send the very same call again
	default:
		return err
	}
	if c.hasRecalled {
		c.refusal = wire.OK
	}
	return wire.ErrDelay
}
