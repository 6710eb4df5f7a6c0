//go:build linux

package volume

import (
	"fmt"
	"os"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestAnEmptiedVolumeCountsForNothing(t *testing.T) {
	f := open(t, &fixture{config: Config{Limit: 16 * BlockSize}})
	file := f.file(Root, "f")
	name := func(i int) string { return fmt.Sprintf("%0250d", i) }
	links := 0
	for links < 1000 && errOf2(f.Link(file, Root, name(links))) == nil {
		links++
	}
	equal(t, "the limit bounds the root's names", links <= 16*BlockSize/aliasCost, true)
	for i := range links {
		get(f.Remove(Root, name(i), false))(t)
	}
	get(f.Remove(Root, "f", false))(t)
	equal(t, "use", f.volume.Usage().Bytes, 0)
	f.file(Root, "new")
}

func TestWhatIsPutOnTheDiskBeforeTheFirstUseIsCounted(t *testing.T) {
	f := open(t, &fixture{})
	dir := t.TempDir()
	must.OK(t, os.WriteFile(dir+"/grown", nil, 0o600))
	v := get(f.pool.Open(Config{Dir: dir}))(t)
	defer v.Close()
	within(t, "the first walk", v.walker.join().done)
	for _, name := range []string{"/grown", "/new"} {
		must.OK(t, os.WriteFile(dir+name, make([]byte, 4*BlockSize), 0o600))
	}
	must.OK(t, v.Count(t.Context()))
	equal(t, "use", v.Usage(), Usage{Bytes: 8 * BlockSize, Files: 2, Counted: true})
}

func TestAttributesCountAndLeaveNoRoomToCreep(t *testing.T) {
	f := open(t, &fixture{config: Config{Limit: 8 * BlockSize}})
	if !f.volume.traits.countsXattrs && os.Getenv("CI") != "true" {
		t.Skip("this test needs a temporary directory on ext4 or XFS")
	}
	file := f.file(Root, "f")
	must.OK(t, f.write(file, 0, BlockSize, false))
	get(f.SetXattr(file, "a", make([]byte, 3000), 0))(t)
	equal(t, "use", f.volume.Usage().Bytes, 2*BlockSize)
	blocks := uint64(1)
	for blocks < 99 && f.write(file, blocks*BlockSize, BlockSize, false) == nil {
		blocks++
	}
	equal(t, "blocks of data that fit", blocks, 7)
	f.kill()
	f.start()
	f.count()
	equal(t, "use, as a walk counts it", f.volume.Usage().Bytes, 8*BlockSize)
}

func TestARecountDoesNotQueueBehindOtherVolumesWalks(t *testing.T) {
	f := open(t, &fixture{})
	// The first use may have asked for a count, and no recount starts during one or soon after.
	within(t, "the first walks", f.volume.walker.request(namesOnly).done)
	f.ahead.Add(int64(maxRecountPause))
	for range maxBackgroundWalks {
		f.pool.walkTurns <- struct{}{}
	}
	queued := f.volume.walker.request(namesOnly) // the recount takes this walk over
	f.recount()
	within(t, "the recount", queued.done)
}
