//go:build linux

package nfs3

import (
	"cmp"
	"errors"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
)

var (
	errTooSmall = errors.New("the reply has no room for one entry")
	errBadType  = errors.New("not a type that MKNOD makes")
)

// statuses pairs each status with the errno that it stands for.
var statuses = map[gonfs.NFSStatus]unix.Errno{
	gonfs.NFSStatusPerm:        unix.EPERM,
	gonfs.NFSStatusNoEnt:       unix.ENOENT,
	gonfs.NFSStatusNXIO:        unix.ENXIO,
	gonfs.NFSStatusAccess:      unix.EACCES,
	gonfs.NFSStatusExist:       unix.EEXIST,
	gonfs.NFSStatusXDev:        unix.EXDEV,
	gonfs.NFSStatusNoDev:       unix.ENODEV,
	gonfs.NFSStatusNotDir:      unix.ENOTDIR,
	gonfs.NFSStatusIsDir:       unix.EISDIR,
	gonfs.NFSStatusInval:       unix.EINVAL,
	gonfs.NFSStatusFBig:        unix.EFBIG,
	gonfs.NFSStatusNoSPC:       unix.ENOSPC,
	gonfs.NFSStatusROFS:        unix.EROFS,
	gonfs.NFSStatusMlink:       unix.EMLINK,
	gonfs.NFSStatusNameTooLong: unix.ENAMETOOLONG,
	gonfs.NFSStatusNotEmpty:    unix.ENOTEMPTY,
	gonfs.NFSStatusDQuot:       unix.EDQUOT,
	gonfs.NFSStatusStale:       unix.ESTALE,
	gonfs.NFSStatusNotSupp:     unix.EOPNOTSUPP,
	gonfs.NFSStatusJukebox:     unix.EAGAIN,
	gonfs.NFSStatusBadHandle:   unix.EBADF,
	gonfs.NFSStatusNotSync:     unix.ECANCELED,
	gonfs.NFSStatusTooSmall:    unix.EMSGSIZE,
	gonfs.NFSStatusBadType:     unix.EPROTOTYPE,
}

var statusByError = func() map[error]gonfs.NFSStatus {
	m := map[error]gonfs.NFSStatus{
		export.ErrBadHandle: gonfs.NFSStatusBadHandle,
		volume.ErrChanged:   gonfs.NFSStatusNotSync,
		errTooSmall:         gonfs.NFSStatusTooSmall,
		errBadType:          gonfs.NFSStatusBadType,

		unix.EBUSY:   gonfs.NFSStatusAccess,
		unix.ETXTBSY: gonfs.NFSStatusAccess,
		unix.EILSEQ:  gonfs.NFSStatusInval,
		unix.ENOSYS:  gonfs.NFSStatusNotSupp,
		unix.EINTR:   gonfs.NFSStatusJukebox,
		unix.ENOMEM:  gonfs.NFSStatusJukebox,
	}
	for status, errno := range statuses {
		m[errno] = status
	}
	return m
}()

func statusOf(err error) gonfs.NFSStatus {
	if err == nil {
		return gonfs.NFSStatusOk
	} else if status, ok := statusByError[err]; ok {
		return status
	}
	return gonfs.NFSStatusIO
}

// Errno returns the errno that a failure's status stands for.
func Errno(status uint32) unix.Errno { return cmp.Or(statuses[gonfs.NFSStatus(status)], unix.EIO) }

// StatusName names a failure's status, for a metric's label.
func StatusName(status uint32) string { return unix.ErrnoName(Errno(status)) }
