//go:build linux

package blockmap

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// The causes of failure.
var (
	ErrMissing    = errors.New("it does not exist")
	ErrDirectory  = errors.New("it is a directory, not a device")
	ErrNotDevice  = errors.New("it is not a block device")
	ErrBusy       = errors.New("it is in use")
	ErrNoLoop     = errors.New("this kernel has no loop devices; run modprobe loop on the host")
	ErrNoDirectIO = errors.New("its file system does not allow direct I/O")
	ErrForeign    = errors.New("it belongs to another program")

	errNotPermitted = errors.New("it is not permitted; this needs root, and in a container --privileged")
	errAmbiguous    = errors.New("more than one disk matches")
	errBlank        = errors.New("it has no file system; ask for it to be formatted")
	errNotBlank     = errors.New("it holds data that is no known file system, and is left as it is")
)

// failed names the action and its object, and the cause in this package's terms.
func failed(action, object string, err error) error {
	if err == nil {
		return nil
	}
	var cause error
	switch {
	case errors.Is(err, ErrMissing), errors.Is(err, ErrBusy), errors.Is(err, errNotPermitted):
	case errors.Is(err, unix.ENOENT):
		cause = ErrMissing
	case errors.Is(err, unix.EBUSY):
		cause = ErrBusy
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		cause = errNotPermitted
	}
	if cause != nil {
		return fmt.Errorf("%s %s: %w (%w)", action, object, cause, err)
	}
	return fmt.Errorf("%s %s: %w", action, object, err)
}
