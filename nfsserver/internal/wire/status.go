package wire

import (
	"cmp"
	"fmt"
	"syscall"
)

// A Status is an nfsstat3 or an nfsstat4, which agree where both have a number. Any but OK is an error.
type Status uint32

// The statuses that we give.
const (
	OK                   Status = 0
	ErrPerm              Status = 1
	ErrNoEnt             Status = 2
	ErrIO                Status = 5
	ErrNXIO              Status = 6
	ErrAccess            Status = 13
	ErrExist             Status = 17
	ErrXDev              Status = 18
	ErrNoDev             Status = 19 // only in version 3
	ErrNotDir            Status = 20
	ErrIsDir             Status = 21
	ErrInval             Status = 22
	ErrFBig              Status = 27
	ErrNoSpc             Status = 28
	ErrROFS              Status = 30
	ErrMLink             Status = 31
	ErrNameTooLong       Status = 63
	ErrNotEmpty          Status = 66
	ErrDQuot             Status = 69
	ErrStale             Status = 70
	ErrBadHandle         Status = 10001
	ErrNotSync           Status = 10002 // only in version 3
	ErrBadCookie         Status = 10003
	ErrNotSupp           Status = 10004
	ErrTooSmall          Status = 10005
	ErrBadType           Status = 10007
	ErrDelay             Status = 10008
	ErrSame              Status = 10009
	ErrDenied            Status = 10010
	ErrGrace             Status = 10013
	ErrClientIDInUse     Status = 10017
	ErrNoFileHandle      Status = 10020
	ErrMinorVersMismatch Status = 10021
	ErrStaleClientID     Status = 10022
	ErrOldStateID        Status = 10024
	ErrBadStateID        Status = 10025
	ErrNotSame           Status = 10027
	ErrSymlink           Status = 10029
	ErrAttrNotSupp       Status = 10032
	ErrReclaimBad        Status = 10034
	ErrBadXDR            Status = 10036
	ErrLocksHeld         Status = 10037
	ErrOpenMode          Status = 10038
	ErrBadOwner          Status = 10039
	ErrBadChar           Status = 10040
	ErrBadName           Status = 10041
	ErrOpIllegal         Status = 10044
	ErrBadSession        Status = 10052
	ErrBadSlot           Status = 10053
	ErrCompleteAlready   Status = 10054
	ErrSeqMisordered     Status = 10063
	ErrSequencePos       Status = 10064
	ErrReqTooBig         Status = 10065
	ErrRepTooBig         Status = 10066
	ErrRepTooBigToCache  Status = 10067
	ErrRetryUncachedRep  Status = 10068
	ErrTooManyOps        Status = 10070
	ErrOpNotInSession    Status = 10071
	ErrClientIDBusy      Status = 10074
	ErrSeqFalseRetry     Status = 10076
	ErrEncrAlgUnsupp     Status = 10079
	ErrNotOnlyOp         Status = 10081
	ErrWrongType         Status = 10083
	ErrUnionNotSupp      Status = 10090
	ErrNoXattr           Status = 10095
	ErrXattr2Big         Status = 10096
)

// errnos has the statuses that mean what an errno does.
var errnos = map[Status]syscall.Errno{
	ErrPerm:        syscall.EPERM,
	ErrNoEnt:       syscall.ENOENT,
	ErrIO:          syscall.EIO,
	ErrNXIO:        syscall.ENXIO,
	ErrAccess:      syscall.EACCES,
	ErrExist:       syscall.EEXIST,
	ErrXDev:        syscall.EXDEV,
	ErrNoDev:       syscall.ENODEV,
	ErrNotDir:      syscall.ENOTDIR,
	ErrIsDir:       syscall.EISDIR,
	ErrInval:       syscall.EINVAL,
	ErrFBig:        syscall.EFBIG,
	ErrNoSpc:       syscall.ENOSPC,
	ErrROFS:        syscall.EROFS,
	ErrMLink:       syscall.EMLINK,
	ErrNameTooLong: syscall.ENAMETOOLONG,
	ErrNotEmpty:    syscall.ENOTEMPTY,
	ErrDQuot:       syscall.EDQUOT,
	ErrStale:       syscall.ESTALE,
	ErrBadHandle:   syscall.EBADF,
	ErrNotSync:     syscall.ECANCELED,
	ErrNotSupp:     syscall.EOPNOTSUPP,
	ErrTooSmall:    syscall.EMSGSIZE,
	ErrBadType:     syscall.EPROTOTYPE,
	ErrDelay:       syscall.EAGAIN,
	ErrNoXattr:     syscall.ENODATA,
	ErrXattr2Big:   syscall.E2BIG,
}

// names has the statuses that no errno stands for.
var names = map[Status]string{
	ErrBadCookie:         "bad_cookie",
	ErrSame:              "same",
	ErrDenied:            "denied",
	ErrGrace:             "grace",
	ErrClientIDInUse:     "clid_inuse",
	ErrNoFileHandle:      "nofilehandle",
	ErrMinorVersMismatch: "minor_vers_mismatch",
	ErrStaleClientID:     "stale_clientid",
	ErrOldStateID:        "old_stateid",
	ErrBadStateID:        "bad_stateid",
	ErrNotSame:           "not_same",
	ErrSymlink:           "symlink",
	ErrAttrNotSupp:       "attrnotsupp",
	ErrReclaimBad:        "reclaim_bad",
	ErrBadXDR:            "badxdr",
	ErrLocksHeld:         "locks_held",
	ErrOpenMode:          "openmode",
	ErrBadOwner:          "badowner",
	ErrBadChar:           "badchar",
	ErrBadName:           "badname",
	ErrOpIllegal:         "op_illegal",
	ErrBadSession:        "badsession",
	ErrBadSlot:           "badslot",
	ErrCompleteAlready:   "complete_already",
	ErrSeqMisordered:     "seq_misordered",
	ErrSequencePos:       "sequence_pos",
	ErrReqTooBig:         "req_too_big",
	ErrRepTooBig:         "rep_too_big",
	ErrRepTooBigToCache:  "rep_too_big_to_cache",
	ErrRetryUncachedRep:  "retry_uncached_rep",
	ErrTooManyOps:        "too_many_ops",
	ErrOpNotInSession:    "op_not_in_session",
	ErrClientIDBusy:      "clientid_busy",
	ErrSeqFalseRetry:     "seq_false_retry",
	ErrEncrAlgUnsupp:     "encr_alg_unsupp",
	ErrNotOnlyOp:         "not_only_op",
	ErrWrongType:         "wrong_type",
	ErrUnionNotSupp:      "union_notsupp",
}

var statusByErrno = func() map[syscall.Errno]Status {
	m := map[syscall.Errno]Status{
		syscall.EBUSY:   ErrAccess,
		syscall.ETXTBSY: ErrAccess,
		syscall.EILSEQ:  ErrInval,
		syscall.ENOSYS:  ErrNotSupp,
		syscall.EINTR:   ErrDelay,
		syscall.ENOMEM:  ErrDelay,
	}
	for status, errno := range errnos {
		// Each of these belongs to one version, or to the operations on extended attributes.
		if status != ErrNoDev && status != ErrNotSync && status != ErrNoXattr && status != ErrXattr2Big {
			m[errno] = status
		}
	}
	return m
}()

// StatusOf returns the status for nil, a Status or an errno. All else is ErrIO.
func StatusOf(err error) Status {
	switch err := err.(type) { //nolint:errorlint // both come bare
	case nil:
		return OK
	case Status:
		return err
	case syscall.Errno:
		return cmp.Or(statusByErrno[err], ErrIO)
	}
	return ErrIO
}

// StatusOf is the function of that name, and also knows the errnos of extended attributes.
// Those mean other things elsewhere: a disk that cannot read a sector gives ENODATA.
func (op Op) StatusOf(err error) Status {
	if OpGetxattr <= op && op <= OpRemovexattr {
		switch err {
		case syscall.ENODATA:
			return ErrNoXattr
		case syscall.E2BIG:
			return ErrXattr2Big
		case syscall.ERANGE:
			return ErrNameTooLong
		}
	}
	return StatusOf(err)
}

// Err returns nil, or the errno that the status stands for, or else the status itself.
func (s Status) Err() error {
	if s == OK {
		return nil
	}
	if errno, found := errnos[s]; found {
		return errno
	}
	return s
}

// Errno returns the errno that a failure stands for, or else EIO.
func (s Status) Errno() syscall.Errno { return cmp.Or(errnos[s], syscall.EIO) }

func (s Status) Error() string {
	if errno, found := errnos[s]; found {
		return errno.Error()
	}
	return "NFSv4 status " + cmp.Or(names[s], fmt.Sprint(uint32(s)))
}
