//go:build linux

package volume

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// manyFiles are more than can stay open.
const manyFiles = 400

// openFiles counts the files that are open in the test's temporary directories.
func (f *fixture) openFiles() int {
	paths := map[string]bool{}
	for _, fd := range must.Get(filepath.Glob("/proc/self/fd/*"))(f.t) {
		if path, _ := os.Readlink(fd); strings.HasPrefix(path, filepath.Dir(f.config.Dir)+"/") {
			paths[path] = true
		}
	}
	return len(paths)
}

func TestNoCallSyncsAnotherFileToMakeRoom(t *testing.T) {
	f := open(t, &fixture{})
	other := f.neighbour()
	var synced []string
	var mu sync.Mutex
	f.beforeSync.Store(new(func(path string) error {
		mu.Lock()
		defer mu.Unlock()
		synced = append(synced, path)
		return nil
	}))
	unsynced := 0
	for i := range manyFiles {
		name := fmt.Sprint(i)
		file := f.file(inode.Root, name)
		synced = nil
		must.OK(t, f.write(file, 0, 1, false))
		if len(synced) > 0 {
			must.Equal(t, "what was synced", synced[0], f.path(name))
		} else {
			must.Equal(t, "the earlier files that stayed unsynced", unsynced, i)
			unsynced++
		}
	}
	file := other.file(inode.Root, "f")
	synced = nil
	must.OK(t, other.write(file, 0, 1, false))
	must.Equal(t, "syncs for the neighbour's write", len(synced), 0)
	stillOpen := f.openFiles()
	must.Equal(t, "some are unsynced, some closed", 0 < unsynced && unsynced < stillOpen && stillOpen < manyFiles, true)
}

func TestIdleFilesAreSyncedAndClosed(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(inode.Root, "f")
	_, written, err := f.Write(file, 0, []byte("x"), false)
	must.OK(t, err)
	f.beforeSync.Store(new(func(string) error { return unix.EIO }))
	for range idleEpochs {
		f.pool.nextEpoch()
	}
	f.pool.closeIdleFiles()
	must.Equal(t, "open files, not yet idle", f.openFiles(), 2)
	f.pool.nextEpoch()
	f.pool.closeIdleFiles()
	must.Equal(t, "open files", f.openFiles(), 0)

	f.beforeSync.Store(nil)
	_, committed, err := f.Commit(file)
	must.OK(t, err)
	must.Equal(t, "the commit misses that the sync failed", committed == written, false)
}

func TestARemovedFileLetsAnotherStayUnsynced(t *testing.T) {
	f := open(t, &fixture{})
	must.OK(t, f.write(f.file(inode.Root, "f"), 0, 2*largeFile, false))
	for i := range manyFiles {
		must.OK(t, f.write(f.file(inode.Root, fmt.Sprint(i)), 0, 1, false))
	}
	last := f.file(inode.Root, "last")
	write := func() { must.OK(t, f.write(last, 0, 1, false)) }
	must.Equal(t, "synced, with every place taken", f.synced(write), "/last")
	must.Get(f.Remove(inode.Root, "f", false))(t)
	must.Equal(t, "synced, afterwards", f.synced(write), "")
}

func TestASyncHoldsUpOnlyItsCaller(t *testing.T) {
	f := open(t, &fixture{config: Config{Durability: Strict}})
	dir := f.dir(inode.Root, "d")
	sync := f.stall(&f.beforeSync, f.path("d"))
	w := newWaiter()
	made := must.Background(func() error {
		return must.ErrOf2(f.volume.Enter(Terms{Waiter: w}).Create(dir, "f", Spec{Type: unix.S_IFREG}))
	})
	must.Receive(t, "the sync", sync.reached)
	must.Equal(t, "the call has said that it waits", w.hasDetached.Load(), true)
	must.OK(t, must.ErrOf2(f.page(dir, 0, 9)))
	must.OK(t, f.write(f.file(inode.Root, "beside"), 0, 1, true))
	sync.resume()
	must.OK(t, must.Receive(t, "the create", made))
}

func TestAStableWriteFailsOnlyWithItsOwnFile(t *testing.T) {
	f := open(t, &fixture{})
	ours, theirs := f.file(inode.Root, "ours"), f.file(inode.Root, "theirs")
	var theirOutcome error
	f.beforeSync.Store(new(func(path string) error {
		if path == f.path("theirs") {
			return unix.ENOSPC
		}
		theirOutcome = f.write(theirs, 0, 1, true)
		return nil
	}))
	must.OK(t, f.write(ours, 0, 1, true))
	must.Is(t, "the write that met a full disk meanwhile", theirOutcome, unix.ENOSPC)
}
