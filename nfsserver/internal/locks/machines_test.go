//go:build linux

package locks

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

func TestOnlyIdleMachinesWithNoLocksAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, log := openLogged(t, filepath.Join(t.TempDir(), "journal"))
		l := exclusive("holder", 0)
		var err error
		l.Machine, err = m.Identify(Caller{Client: l.Client})
		must.OK(t, errors.Join(err, m.try(File{}, l)))
		for i := range maxMachines - 1 {
			_, err := m.Identify(Caller{Client: fmt.Sprint(i)})
			must.OK(t, err)
		}
		_, err = m.Identify(Caller{Client: "late"})
		if !errors.Is(err, errFull) || !strings.Contains(log.String(), "too many clients") {
			t.Fatalf("one too many got %v, and the log says %q", err, log)
		}

		time.Sleep(2 * idleMachine)
		_, err = m.Identify(Caller{Client: "late"})
		must.OK(t, err)
		if id, err := m.Identify(Caller{Client: l.Client}); id != l.Machine || m.machines.count != 2 {
			t.Errorf("the holder was %d and is %d, among %d machines: %v", l.Machine, id, m.machines.count, err)
		}
	})
}
