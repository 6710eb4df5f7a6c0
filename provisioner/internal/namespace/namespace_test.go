//go:build linux

package namespace

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

func network() (string, error) { return os.Readlink("/proc/thread-self/ns/net") }

func TestOnlyTheFunctionIsInTheOtherNamespace(t *testing.T) {
	home, err := network()
	must.OK(t, err)
	var other *os.File
	var want string
	err = onOwnThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if other, err = os.Open("/proc/thread-self/ns/net"); err == nil {
			want, err = network()
		}
		return err
	})
	if err != nil {
		must.Skip(t, "cannot make a network namespace: %v", err)
	}
	defer other.Close()

	// Many times, so that a thread that was handed back would be met again.
	for range 50 {
		var inside string
		must.OK(t, Enter(fmt.Sprint("/proc/self/fd/", other.Fd()), func() (err error) {
			inside, err = network()
			return err
		}))
		if outside, err := network(); inside != want || outside != home {
			t.Fatalf("inside it is %s, want %s; outside %s, want %s (%v)", inside, want, outside, home, err)
		}
	}
}

func TestNothingRunsUnlessTheNamespaceWasEntered(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		ran := false
		err := Enter(path, func() error {
			ran = true
			return nil
		})
		if err == nil || ran {
			t.Errorf("%s: got %v, and the function ran: %t", path, err, ran)
		}
	}
}
