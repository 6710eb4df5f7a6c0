package must

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// WithoutPrivilege is Background, on a thread that has no capabilities. The thread ends with it.
func WithoutPrivilege(do func() error) <-chan error {
	return Background(func() error {
		runtime.LockOSThread()
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return err
		}
		return do()
	})
}
