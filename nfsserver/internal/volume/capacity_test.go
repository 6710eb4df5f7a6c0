//go:build linux

package volume

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/walker"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
	"github.com/nestfs/nestfs/test/must"
)

func TestAnEmptiedVolumeCountsForNothing(t *testing.T) {
	f := open(t, &fixture{config: Config{Limit: 16 * inode.BlockSize}})
	file := f.file(inode.Root, "f")
	name := func(i int) string { return fmt.Sprintf("%0250d", i) }
	links := 0
	for links < 1000 && must.ErrOf2(f.Link(file, inode.Root, name(links))) == nil {
		links++
	}
	must.Equal(t, "the limit bounds the root's names", links <= 16*inode.BlockSize/aliasCost, true)
	for i := range links {
		must.Get(f.Remove(inode.Root, name(i), false))(t)
	}
	must.Get(f.Remove(inode.Root, "f", false))(t)
	must.Equal(t, "use", f.volume.Usage().Bytes, 0)
	f.file(inode.Root, "new")
}

func TestWhatIsPutOnTheDiskBeforeTheFirstUseIsCounted(t *testing.T) {
	f := open(t, &fixture{})
	dir := t.TempDir()
	must.OK(t, os.WriteFile(dir+"/grown", nil, 0o600))
	v := must.Get(f.pool.Open(Config{Dir: dir}))(t)
	defer v.Close()
	must.Receive(t, "the first walk", v.tree.Walker.Join().Done)
	for _, name := range []string{"/grown", "/new"} {
		must.OK(t, os.WriteFile(dir+name, make([]byte, 4*inode.BlockSize), 0o600))
	}
	must.OK(t, v.Count(t.Context()))
	must.Equal(t, "use", v.Usage(), ledger.Usage{Bytes: 8 * inode.BlockSize, Files: 2, Counted: true})
}

func TestAttributesCountAndLeaveNoRoomToCreep(t *testing.T) {
	f := open(t, &fixture{config: Config{Limit: 8 * inode.BlockSize}})
	if f.volume.tree.Traits.RoomForXattrs() == inode.BlockSize {
		must.Skip(t, "this test needs a temporary directory on ext4 or XFS")
	}
	file := f.file(inode.Root, "f")
	must.OK(t, f.write(file, 0, inode.BlockSize, false))
	must.Get(f.SetXattr(file, "a", make([]byte, 3000), 0))(t)
	must.Equal(t, "use", f.volume.Usage().Bytes, 2*inode.BlockSize)
	blocks := uint64(1)
	for blocks < 99 && f.write(file, blocks*inode.BlockSize, inode.BlockSize, false) == nil {
		blocks++
	}
	must.Equal(t, "blocks of data that fit", blocks, 7)
	f.kill()
	f.start()
	f.count()
	must.Equal(t, "use, as a walk counts it", f.volume.Usage().Bytes, 8*inode.BlockSize)
}

func TestARecountDoesNotQueueBehindOtherVolumesWalks(t *testing.T) {
	f := open(t, &fixture{})
	// The first use may have asked for a count, and no recount starts during one or soon after.
	must.Receive(t, "the first walks", f.volume.tree.Walker.Request(walker.NamesOnly).Done)
	f.ahead.Add(int64(time.Hour))
	for range walker.MaxBackground {
		f.pool.walkTurns <- struct{}{}
	}
	queued := f.volume.tree.Walker.Request(walker.NamesOnly) // the recount takes this walk over
	f.recount()
	must.Receive(t, "the recount", queued.Done)
}
