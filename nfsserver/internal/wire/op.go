package wire

// An Op is the number of an operation of version 4.
type Op uint32

// The operations that we serve.
const (
	OpAccess            Op = 3
	OpClose             Op = 4
	OpCommit            Op = 5
	OpCreate            Op = 6
	OpGetattr           Op = 9
	OpGetFH             Op = 10
	OpLink              Op = 11
	OpLock              Op = 12
	OpLockT             Op = 13
	OpLockU             Op = 14
	OpLookup            Op = 15
	OpLookupP           Op = 16
	OpNVerify           Op = 17
	OpOpen              Op = 18
	OpOpenDowngrade     Op = 21
	OpPutFH             Op = 22
	OpPutPubFH          Op = 23
	OpPutRootFH         Op = 24
	OpRead              Op = 25
	OpReaddir           Op = 26
	OpReadlink          Op = 27
	OpRemove            Op = 28
	OpRename            Op = 29
	OpRestoreFH         Op = 31
	OpSaveFH            Op = 32
	OpSecinfo           Op = 33
	OpSetattr           Op = 34
	OpVerify            Op = 37
	OpWrite             Op = 38
	OpBackchannelCtl    Op = 40
	OpBindConnToSession Op = 41
	OpExchangeID        Op = 42
	OpCreateSession     Op = 43
	OpDestroySession    Op = 44
	OpFreeStateID       Op = 45
	OpSecinfoNoName     Op = 52
	OpSequence          Op = 53
	OpTestStateID       Op = 55
	OpDestroyClientID   Op = 57
	OpReclaimComplete   Op = 58
	OpAllocate          Op = 59
	OpCopy              Op = 60
	OpDeallocate        Op = 62
	OpSeek              Op = 69
	OpClone             Op = 71
	OpGetxattr          Op = 72
	OpSetxattr          Op = 73
	OpListxattrs        Op = 74
	OpRemovexattr       Op = 75

	// OpIllegal answers a number that is no operation's.
	OpIllegal Op = 10044
)

// Defined reports whether a minor version has the operation.
func (op Op) Defined(minor uint32) bool {
	return OpAccess <= op && (op <= OpReclaimComplete || minor >= 2 && op <= OpRemovexattr)
}
