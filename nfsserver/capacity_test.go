//go:build linux

package nfsserver

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

const block = 4096

func (f *fixture) free() uint64 { return get(f.FSStat(f.root))(f.t).AvailableSize }

func TestConcurrentWritersFillAVolumeExactly(t *testing.T) {
	const limit = 512 * block
	f := serve(t, &fixture{volume: VolumeConfig{Limit: limit, Durability: None}})
	var files []handle
	for i := range 8 {
		files = append(files, f.file(f.root, fmt.Sprint(i), "x"))
	}
	var written atomic.Int64
	var wg sync.WaitGroup
	for _, h := range files {
		wg.Go(func() {
			var err error
			for offset := uint64(0); err == nil; offset += block {
				if _, err = f.Write(h, make([]byte, block), offset, false); err == nil {
					written.Add(block)
				}
			}
			if err != unix.ENOSPC {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	equal(t, "bytes taken", written.Load(), limit)
	f.restart()
	equal(t, "df", fmt.Sprint(get(f.FSStat(f.root))(t).TotalSize, f.free()), fmt.Sprint(limit, 0))
	is(t, "creating", errOf(f.Mkdir(f.root, "d", settings{})), unix.ENOSPC)
	get(f.Write(files[0], []byte("overwrite"), 0, true))(t)

	size := max(block, get(f.GetAttr(files[0]))(t).Filesize)
	must(t, f.Remove(f.root, "0"))
	equal(t, "room after a removal", f.free(), size)
	f.served.SetLimit(2 * limit)
	equal(t, "room after growing", f.free(), size+limit)
}

func TestWhatCountsAgainstAVolume(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Limit: 10 * block}})
	expect := func(what string, blocks uint64) { t.Helper(); equal(t, what, f.free(), blocks*block) }
	h := f.file(f.root, "a", string(make([]byte, 3*block)))
	expect("three blocks", 7)
	must(t, f.Link(h, f.root, "b"))
	expect("a hard link", 7)
	must(t, f.Remove(f.root, "a"))
	expect("one of its two names removed", 7)
	sparse := f.file(f.root, "c", "")
	expect("an empty file", 6)
	must(t, f.Rename(f.root, "c", f.root, "b"))
	expect("a rename over a file", 9)

	if err := f.SetAttr(sparse, settings{Size: new(uint64(1 << 30))}); err == unix.ENOSPC {
		t.Skip("holes count on the file system of the temporary directory")
	}
	expect("a hole", 9)
	get(f.Write(sparse, make([]byte, 10*block), 100*block, false))(t)
	expect("data in the hole", 0)
	get(f.Write(sparse, make([]byte, block+1), 101*block, false))(t)
	is(t, "more of the hole", errOf(f.Write(sparse, []byte("x"), 0, false)), unix.ENOSPC)
	must(t, f.SetAttr(sparse, settings{Size: new(uint64(102 * block))}))
	expect("a truncation", 8)
}

func TestTheCountFollowsChangesOnTheDisk(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Limit: 10 * block}})
	f.file(f.root, "a", "x")
	f.restart() // so that no write can be in progress
	must(t, f.served.Count(t.Context()))
	must(t, os.WriteFile(f.path("a"), make([]byte, 10*block), 0o666))
	get(f.lookup(f.root, "a"))(t)
	equal(t, "free, after a file grew", f.free(), 0)
	must(t, os.Link(f.path("a"), t.TempDir()+"/backup"))
	must(t, f.Remove(f.root, "a"))
	eventually(t, "the space of a file that has a name outside", func() bool { return f.free() == 10*block })
}
