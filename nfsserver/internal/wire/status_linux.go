package wire

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"
)

// StatusName names a failure's status, for a metric's label.
func StatusName(status uint32) string {
	if errno, found := errnos[Status(status)]; found {
		return unix.ErrnoName(errno)
	}
	return cmp.Or(names[Status(status)], fmt.Sprint(status))
}
