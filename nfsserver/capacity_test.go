//go:build linux

package nfsserver

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

const block = 4096

func (f *fixture) free() uint64 { return must.Get(f.FSStat(f.root))(f.t).AvailableSize }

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
				_, err = f.Write(h, make([]byte, block), offset, false)
				if err == nil {
					written.Add(block)
				}
			}
			if err != unix.ENOSPC {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	must.Equal(t, "bytes taken", written.Load(), limit)
	f.restart()
	must.Equal(t, "df", fmt.Sprint(must.Get(f.FSStat(f.root))(t).TotalSize, f.free()), fmt.Sprint(limit, 0))
	must.Is(t, "creating", must.ErrOf(f.Mkdir(f.root, "d", settings{})), unix.ENOSPC)
	must.Get(f.Write(files[0], []byte("overwrite"), 0, true))(t)

	size := max(block, must.Get(f.GetAttr(files[0]))(t).Filesize)
	must.OK(t, f.Remove(f.root, "0"))
	must.Equal(t, "room after a removal", f.free(), size)
	f.served.SetLimit(2 * limit)
	must.Equal(t, "room after growing", f.free(), size+limit)
}

func TestWhatCountsAgainstAVolume(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Limit: 10 * block}})
	expect := func(what string, blocks uint64) {
		t.Helper()
		must.Equal(t, what, f.free(), blocks*block)
	}
	h := f.file(f.root, "a", string(make([]byte, 3*block)))
	expect("three blocks", 7)
	must.OK(t, f.Link(h, f.root, "b"))
	expect("a hard link", 7)
	must.OK(t, f.Remove(f.root, "a"))
	expect("one of its two names removed", 7)
	sparse := f.file(f.root, "c", "")
	expect("an empty file", 6)
	must.OK(t, f.Rename(f.root, "c", f.root, "b"))
	expect("a rename over a file", 9)

	if err := f.SetAttr(sparse, settings{Size: new(uint64(1 << 30))}); err == unix.ENOSPC {
		t.Skip("holes count on the file system of the temporary directory")
	}
	expect("a hole", 9)
	must.Get(f.Write(sparse, make([]byte, 10*block), 100*block, false))(t)
	expect("data in the hole", 0)
	must.Get(f.Write(sparse, make([]byte, block+1), 101*block, false))(t)
	must.Is(t, "more of the hole", must.ErrOf(f.Write(sparse, []byte("x"), 0, false)), unix.ENOSPC)
	must.OK(t, f.SetAttr(sparse, settings{Size: new(uint64(102 * block))}))
	expect("a truncation", 8)
}

func TestTheCountFollowsChangesOnTheDisk(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Limit: 10 * block}})
	f.file(f.root, "a", "x")
	f.restart() // so that no write can be in progress
	must.OK(t, f.served.Count(t.Context()))
	must.OK(t, os.WriteFile(f.path("a"), make([]byte, 10*block), 0o666))
	must.Get(f.lookup(f.root, "a"))(t)
	must.Equal(t, "free, after a file grew", f.free(), 0)
	must.OK(t, os.Link(f.path("a"), t.TempDir()+"/backup"))
	must.OK(t, f.Remove(f.root, "a"))
	must.Soon(t, "the space of a file that has a name outside", func() bool { return f.free() == 10*block })
}

func TestSpaceFreedOnTheDiskIsFound(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{Limit: 10 * block}})
	other := f.file(f.root, "other", "x")
	full := f.file(f.root, "full", string(make([]byte, 9*block)))
	grow := func(h handle) error { return must.ErrOf(f.Write(h, make([]byte, 8*block), block, false)) }
	must.Is(t, "at first", grow(other), unix.ENOSPC)

	must.OK(t, os.Truncate(f.path("full"), 0))
	must.Get(f.Write(full, []byte("x"), 0, false))(t)
	must.OK(t, grow(full))

	must.OK(t, os.Truncate(f.path("full"), 0))
	must.Soon(t, "room for another file, with this one still open", func() bool {
		return must.ErrOf(f.GetAttr(full)) == nil && grow(other) == nil
	})
}

func TestADirectoryCountsForItsBlocks(t *testing.T) {
	const limit = 64 * block
	f := serve(t, &fixture{volume: VolumeConfig{Limit: limit, Durability: None}})
	file := f.file(f.root, "f", "")
	name := func(i int) string { return fmt.Sprintf("%0250d", i) }
	var onDisk int64
	for round := range 8 {
		dir, err := f.Mkdir(f.root, fmt.Sprint(round), mode(0o777))
		if err == unix.ENOSPC {
			break
		}
		must.OK(t, err)
		links := 0
		for links < 400 && f.Link(file, dir, name(links)) == nil {
			links++
		}
		for i := range links {
			must.OK(t, f.Remove(dir, name(i)))
		}
		var st unix.Stat_t
		must.OK(t, unix.Stat(f.path(fmt.Sprint(round)), &st))
		onDisk += max(block, st.Blocks*512)
	}
	must.Equal(t, "use", f.served.Usage().Bytes, block+onDisk)
	must.Equal(t, "it is within a directory's last growth of the limit", onDisk <= limit+2*block, true)
	must.OK(t, f.Rename(f.root, "f", f.root, ".nfs0001"))
	f.checkUsage()
}

func TestUseIsKnownWithoutAClient(t *testing.T) {
	dir := t.TempDir()
	must.OK(t, os.WriteFile(dir+"/f", make([]byte, 2*block), 0o600))
	open := func() (*Server, *Volume) {
		s := must.Get(Open(Config{Dir: dir, Logger: slog.New(slog.DiscardHandler)}))(t)
		return s, must.Get(s.OpenVolume(VolumeConfig{}))(t)
	}
	want := Usage{Bytes: 2 * block, Files: 1, Counted: true}
	s, v := open()
	must.Soon(t, "the use at a first start", func() bool { return v.Usage() == want })
	must.OK(t, s.Shutdown(t.Context()))

	s, v = open()
	must.Equal(t, "the use at a later start", v.Usage(), want)
	v.Close()
	must.Equal(t, "stored indexes, once the volume is closed", len(must.Get(os.ReadDir(s.StateDir()+"/index"))(t)), 0)
	must.OK(t, s.Shutdown(t.Context()))
}
