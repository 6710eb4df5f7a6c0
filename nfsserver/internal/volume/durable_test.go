//go:build linux

package volume

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// synced returns what was synced while do ran, in the order of the names. The root is "/".
func (f *fixture) synced(do func()) string {
	var mu sync.Mutex
	var names []string
	note := func(name string) error {
		mu.Lock()
		defer mu.Unlock()
		names = append(names, name)
		return nil
	}
	f.beforeSync.Store(new(func(path string) error {
		if strings.HasSuffix(path, " (deleted)") {
			return note("nameless")
		}
		return note("/" + strings.TrimLeft(strings.TrimPrefix(path, f.config.Dir), "/"))
	}))
	f.beforeSyncfs.Store(new(func(string) error { return note("all") }))
	defer f.beforeSync.Store(nil)
	defer f.beforeSyncfs.Store(nil)
	do()
	slices.Sort(names)
	return strings.Join(names, " ")
}

var mode640 = inode.Settings{Mode: inode.Some[uint32](0o640)}

func (f *fixture) chmod(ref inode.Ref, mode uint32) error {
	return must.ErrOf(f.SetAttr(ref, inode.Settings{Mode: inode.Some(mode)}, nil))
}

func TestEachChangeMakesOnlyTheSyncsThatItsDiskNeeds(t *testing.T) {
	for _, ordered := range []bool{true, false} {
		f := open(t, &fixture{})
		f.volume.tree.Traits.OrderedLog, f.volume.tree.Traits.SyncsChildren = ordered, ordered
		d, e := f.dir(inode.Root, "d"), f.dir(inode.Root, "e")
		var file, fifo inode.Ref
		for _, c := range []struct {
			name             string
			do               func()
			withLog, without string
		}{
			{"create", func() { file = f.file(d, "f") }, "/d", "/d /d/f"},
			{"a stable write", func() { must.OK(t, f.write(file, 0, 1, true)) }, "/d/f", "/d/f"},
			{"chmod", func() { must.OK(t, f.chmod(file, 0o640)) }, "/d/f", "/d/f"},
			{"the same chmod", func() { must.OK(t, f.chmod(file, 0o640)) }, "", ""},
			{"a chown to the same group", func() {
				must.Get(f.SetAttr(file, inode.Settings{GID: inode.Some(uint32(unix.Getegid()))}, nil))(t)
			}, "", ""},
			{"create of what exists", func() {
				must.OK(t, must.ErrOf2(f.Create(d, "f", Spec{Type: unix.S_IFREG, Reuse: true})))
			}, "", ""},
			{"link", func() { must.OK(t, must.ErrOf2(f.Link(file, e, "g"))) }, "/e", "/d/f /e"},
			{"rename", func() { must.OK(t, must.ErrOf2(f.Rename(e, "g", d, "h"))) }, "/d", "/d /e"},
			{"rename onto itself", func() { must.OK(t, must.ErrOf2(f.Rename(d, "f", d, "h"))) }, "", ""},
			{"remove", func() { must.Get(f.Remove(d, "h", false))(t) }, "/d", "/d"},
			{"mknod", func() { fifo = f.make(d, "p", unix.S_IFIFO) }, "/d", "all all"},
			{"a FIFO's chmod", func() { must.OK(t, f.chmod(fifo, 0o640)) }, "nameless", "all all"},
		} {
			want := map[bool]string{true: c.withLog, false: c.without}[ordered]
			must.Equal(t, c.name, f.synced(c.do), want)
		}
	}
}

func TestAChangeThatChangesNothingWaitsForASyncThatIsOwed(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(inode.Root, "f")
	stalled := f.stall(&f.beforeSync, f.path("f"))
	first := must.Background(func() error { return f.chmod(file, 0o640) })
	must.Receive(t, "the first sync", stalled.reached)
	w := newWaiter()
	second := must.Background(func() error {
		return must.ErrOf(f.volume.Enter(Terms{Waiter: w}).SetAttr(file, mode640, nil))
	})
	select {
	case <-w.detached:
	case <-second:
		t.Fatal("the second chmod was answered while the mode was not on the disk")
	}
	stalled.resume()
	must.OK(t, must.Receive(t, "the first", first))
	must.OK(t, must.Receive(t, "the second", second))

	must.OK(t, f.write(file, 0, 1, false))
	must.Equal(t, "after an unstable write", f.synced(func() { must.OK(t, f.chmod(file, 0o640)) }), "/f")
}

// withReceipts gives the volume a book, as a killed process left it.
func (f *fixture) withReceipts(path string) {
	f.kill()
	book := must.Get(receipts.Open(path, f.config.Log))(f.t)
	f.t.Cleanup(func() { must.OK(f.t, book.Close()) })
	f.config.Receipts = book
	f.start()
	f.count()
}

func (f *fixture) once(key byte) Call {
	return f.volume.Enter(Terms{Once: receipts.Call{Key: receipts.Key{key}, Connection: 1}})
}

func TestNoAnswerRestsOnWhatAKilledProcessMayNotHaveSynced(t *testing.T) {
	for name, again := range map[string]byte{"a repeat": 1, "a change that changes nothing": 2} {
		f, book := open(t, &fixture{}), t.TempDir()+"/receipts"
		f.withReceipts(book)
		file := f.file(inode.Root, "f")
		chmod := func(key byte) func() {
			return func() { must.Get(f.once(key).SetAttr(file, mode640, nil))(t) }
		}
		chmod(1)()
		f.withReceipts(book)
		must.Equal(t, name, strings.HasPrefix(f.synced(chmod(again)), "all"), true)
		must.Equal(t, "and only once", f.synced(chmod(3)), "")
	}
}

func TestARepeatOfAChangeWhoseSyncFailedFailsToo(t *testing.T) {
	f := open(t, &fixture{})
	f.withReceipts(t.TempDir() + "/receipts")
	f.file(inode.Root, "f")
	f.beforeSync.Store(new(func(string) error { return unix.ENOMEM }))
	must.Is(t, "the removal, which must not be tried again",
		must.ErrOf(f.once(1).Remove(inode.Root, "f", false)), unix.EIO)
	f.beforeSync.Store(nil)
	f.file(inode.Root, "f")
	must.Is(t, "its repeat", must.ErrOf(f.once(1).Remove(inode.Root, "f", false)), unix.EIO)
	must.OK(t, must.ErrOf2(f.Lookup(inode.Root, "f")))
}

func TestOnlyThoseWhomADoubtConcernsWaitForItsFile(t *testing.T) {
	f, book := open(t, &fixture{}), t.TempDir()+"/receipts"
	f.withReceipts(book)
	dir := f.dir(f.dir(inode.Root, "a"), "b")
	removal := receipts.Call{Key: receipts.Key{1}, Connection: 1}
	f.config.Receipts.Claim(removal, 0, nil).Intend(intent{kind: nameGoes, file: dir, name: "f"}.encode())
	walk := f.stall(&f.beforeRead, f.config.Dir)
	f.kill()
	f.config.Receipts = must.Get(receipts.Open(book, f.config.Log))(t)
	defer f.config.Receipts.Close()
	f.start()
	must.Receive(t, "the walk", walk.reached)

	must.OK(t, must.ErrOf2(f.impatient().Create(inode.Root, "beside", Spec{Type: unix.S_IFREG})))
	w := newWaiter()
	w.crowded = true
	repeated := must.Background(func() error {
		return must.ErrOf(f.volume.Enter(Terms{Waiter: w, Once: removal}).Remove(dir, "f", false))
	})
	must.Receive(t, "the repeated call, which has no seat", w.detached)
	walk.resume()
	must.OK(t, must.Receive(t, "its answer", repeated))
}

// exhaustDescriptors leaves the process so many, until the function that it returns is called.
func exhaustDescriptors(t *testing.T, spare int) (restore func()) {
	var limit unix.Rlimit
	must.OK(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must.OK(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 512, Max: limit.Max}))
	var taken []int
	for fd, err := disk.OpenDir("/"); err == nil; fd, err = disk.OpenDir("/") {
		taken = append(taken, fd)
	}
	closeAll := func(fds []int) {
		for _, fd := range fds {
			unix.Close(fd)
		}
	}
	closeAll(taken[:spare])
	return func() {
		closeAll(taken[spare:])
		must.OK(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
	}
}

func TestTryAgainMeansThatNothingWasDone(t *testing.T) {
	making := func(kind uint32) func(*fixture, inode.Ref, inode.Ref) error {
		return func(f *fixture, dir, _ inode.Ref) error { return must.ErrOf2(f.Create(dir, "new", Spec{Type: kind})) }
	}
	grow := inode.Settings{Size: inode.Some[uint64](9)}
	for _, ordered := range []bool{true, false} {
		for name, change := range map[string]func(f *fixture, dir, file inode.Ref) error{
			"create": making(unix.S_IFREG),
			"mkdir":  making(unix.S_IFDIR),
			"mknod":  making(unix.S_IFIFO),
			"link":   func(f *fixture, dir, file inode.Ref) error { return must.ErrOf2(f.Link(file, dir, "new")) },
			"rename": func(f *fixture, dir, _ inode.Ref) error {
				return must.ErrOf2(f.Rename(inode.Root, "f", dir, "new"))
			},
			"remove": func(f *fixture, _, _ inode.Ref) error { return must.ErrOf(f.Remove(inode.Root, "f", false)) },
			"setattr": func(f *fixture, _, file inode.Ref) error {
				return must.ErrOf(f.SetAttr(file, grow, nil))
			},
		} {
			for spare, err := 0, error(unix.EAGAIN); err != nil; spare++ {
				f := open(t, &fixture{})
				dir, file := f.dir(f.dir(f.dir(inode.Root, "a"), "b"), "c"), f.file(inode.Root, "f")
				f.kill()
				f.start() // now no name is known to be on the disk
				f.count()
				f.volume.tree.Traits.OrderedLog, f.volume.tree.Traits.SyncsChildren = ordered, ordered
				f.closeFiles()
				restore := exhaustDescriptors(t, spare)
				err = change(f, dir, file)
				restore()
				_, newErr := disk.StatAt(unix.AT_FDCWD, f.path("a/b/c/new"))
				old, oldErr := disk.StatAt(unix.AT_FDCWD, f.path("f"))
				changed := newErr == nil || oldErr != nil || old.Size > 0
				if err != nil && err != unix.EAGAIN || changed != (err == nil) {
					t.Fatalf("%s with %d descriptors: %v, and changed: %v", name, spare, err, changed)
				}
				f.kill()
			}
		}
	}
}
