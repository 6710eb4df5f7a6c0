//go:build linux

package nfs4

import (
	"math"
	"slices"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// These tests take their numbers from the RFCs, and not from package wire.

const (
	opAccess, opClose, opCommit, opCreate, opGetattr, opGetFH, opLink                = 3, 4, 5, 6, 9, 10, 11
	opLock, opLockT, opLockU, opLookup, opLookupP, opNVerify, opOpen                 = 12, 13, 14, 15, 16, 17, 18
	opOpenDowngrade, opPutFH, opPutPubFH, opPutRootFH, opRead, opReaddir             = 21, 22, 23, 24, 25, 26
	opReadlink, opRemove, opRename, opRestoreFH, opSaveFH, opSecinfo                 = 27, 28, 29, 31, 32, 33
	opSetattr, opVerify, opWrite, opBackchannelCtl, opBindConn, opExchangeID         = 34, 37, 38, 40, 41, 42
	opCreateSession, opDestroySession, opFreeStateID, opGetDirDelegation             = 43, 44, 45, 46
	opSecinfoNoName, opSequence, opTestStateID, opDestroyClientID, opReclaimComplete = 52, 53, 55, 57, 58
	opAllocate, opCopy, opDeallocate, opReadPlus, opSeek, opClone                    = 59, 60, 62, 68, 69, 71
	opGetxattr, opSetxattr, opListxattrs, opRemovexattr, opIllegal                   = 72, 73, 74, 75, 10044
)

const (
	ok, perm, noEnt, nxIO, noAccess, exist, xDev, notDir, isDir, inval   = 0, 1, 2, 6, 13, 17, 18, 20, 21, 22
	fBig, noSpc, roFS, nameTooLong, notEmpty, stale                      = 27, 28, 30, 63, 66, 70
	badHandle, badCookie, notSupp, tooSmall, badType                     = 10001, 10003, 10004, 10005, 10007
	same, denied, clidInUse                                              = 10009, 10010, 10017
	grace, noFileHandle, minorVersMismatch, staleClientID, oldStateID    = 10013, 10020, 10021, 10022, 10024
	badStateID, notSame, symlink, attrNotSupp, reclaimBad, badXDR        = 10025, 10027, 10029, 10032, 10034, 10036
	locksHeld, openMode, badOwner, badChar, badName, illegal             = 10037, 10038, 10039, 10040, 10041, 10044
	badSession, badSlot, completeAlready, seqMisordered, sequencePos     = 10052, 10053, 10054, 10063, 10064
	reqTooBig, repTooBig, repTooBigToCache, retryUncachedRep, tooManyOps = 10065, 10066, 10067, 10068, 10070
	opNotInSession, clientIDBusy, seqFalseRetry, notOnlyOp, wrongType    = 10071, 10074, 10076, 10081, 10083
	unionNotSupp, noXattr, xattr2Big                                     = 10090, 10095, 10096
)

const (
	attrType, attrChange, attrSize, attrRdattrError, attrACL, attrFileID   = 1, 3, 4, 11, 12, 20
	attrMode, attrOwner, attrTimeAccess, attrTimeModify, attrTimeModifySet = 33, 36, 47, 53, 54

	forRead, forWrite, forBoth       = 1, 2, 3
	shared, exclusive, exclusiveWait = 1, 2, 4
	toTheEnd                         = math.MaxUint64
)

var anonymous, currentState = words(0, 0, 0, 0), words(1, 0, 0, 0)

func join(parts ...[]byte) []byte { return slices.Concat(parts...) }

func words(values ...uint32) []byte {
	var e xdr.Encoder
	e.Uint32s(values...)
	return e.Buf
}

func hypers(values ...uint64) []byte {
	var e xdr.Encoder
	for _, v := range values {
		e.Uint64(v)
	}
	return e.Buf
}

func text(s string) []byte {
	var e xdr.Encoder
	e.Text(s)
	return e.Buf
}

func bitmap(attrs ...uint32) []byte {
	var mask []uint32
	for _, a := range attrs {
		for len(mask) <= int(a/32) {
			mask = append(mask, 0)
		}
		mask[a/32] |= 1 << (a % 32)
	}
	return join(words(uint32(len(mask))), words(mask...))
}

func fattr(attrs []byte, values ...[]byte) []byte { return join(attrs, text(string(join(values...)))) }

func withMode(mode uint32) []byte { return fattr(bitmap(attrMode), words(mode)) }
func withSize(size uint64) []byte { return fattr(bitmap(attrSize), hypers(size)) }

// op is an operation with its arguments.
func op(number uint32, args ...[]byte) []byte { return join(words(number), join(args...)) }

// did is an operation's success, and failed is its failure.
func did(number uint32, results ...[]byte) []byte { return join(words(number, ok), join(results...)) }
func failed(number, status uint32) []byte         { return words(number, status) }

// withSeq returns a state id with another sequence number.
func withSeq(id []byte, seq uint32) []byte { return join(words(seq), id[4:]) }

// channel is a channel_attrs4.
func channel(request, response, cached, ops, slots uint32) []byte {
	return words(0, request, response, cached, ops, slots, 0)
}
