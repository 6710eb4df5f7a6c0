//go:build linux

package volume

import (
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func TestASlowCallStepsAsideOnlyWhileAnotherVolumeIsInUse(t *testing.T) {
	f := open(t, &fixture{config: Config{Durability: None}})
	f.file(inode.Root, "a")
	f.file(inode.Root, "b")
	stepsAside := func(name string) bool {
		w := newWaiter()
		must.Get(f.volume.Enter(Terms{Waiter: w}).Remove(inode.Root, name, false))(t)
		return w.hasDetached.Load()
	}
	must.Equal(t, "alone", stepsAside("a"), false)
	other := must.Get(f.pool.Open(Config{Dir: t.TempDir()}))(t)
	defer other.Close()
	other.Enter(Terms{})
	must.Equal(t, "beside another", stepsAside("b"), true)
}
