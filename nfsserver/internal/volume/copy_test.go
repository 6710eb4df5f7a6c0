//go:build linux

package volume

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/capture"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// describeTree lists all that a copy must keep. Hard links show as the first name of their file.
func describeTree(t *testing.T, root string) string {
	t.Helper()
	var out strings.Builder
	firstName := map[uint64]string{}
	must.OK(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err := cmp.Or(err, unix.Lstat(path, &st)); err != nil {
			return err
		}
		name := path[len(root):]
		firstName[st.Ino] = cmp.Or(firstName[st.Ino], name)
		content, _ := os.Readlink(path)
		var xattrs map[string][]byte
		if d.Type().IsRegular() {
			data := must.Get(os.ReadFile(path))(t)
			content = fmt.Sprint(len(data), " ", crc32.ChecksumIEEE(data))
			xattrs, _ = disk.AllXattrs(path)
		}
		fmt.Fprintf(&out, "%q = %q %o %d:%d %v %q %q\n",
			name, firstName[st.Ino], st.Mode, st.Uid, st.Gid, st.Mtim, content, xattrs)
		return nil
	}))
	return out.String()
}

// A mutator makes random changes below one directory. Most kinds can fail, which is a change like any other.
type mutator struct {
	Call
	random *rand.Rand
	top    inode.Ref
}

// pick returns a directory and a name in it, with what that leads to or else the directory again.
func (m *mutator) pick() (dir inode.Ref, name string, file inode.Ref) {
	for dir = m.top; ; dir = file {
		name = string("abcd"[m.random.IntN(4)])
		entry, _, err := m.Lookup(dir, name)
		if err != nil {
			return dir, name, dir
		}
		file = entry.Ref
		if !entry.Attr.IsDir() || m.random.IntN(3) == 0 {
			return dir, name, file
		}
	}
}

func (m *mutator) step() {
	const reach, longest = 3 << 20, 256 << 10 // several of the pieces that are copied, and that are saved
	dir, name, file := m.pick()
	toDir, toName, other := m.pick()
	r := Range{m.random.Uint64N(reach), 1 + m.random.Uint64N(longest)}
	data := bytes.Repeat([]byte{byte(1 + m.random.IntN(255))}, int(r.Length))
	create := func(kind uint32) func() error {
		return func() error { return must.ErrOf2(m.Create(dir, name, Spec{Type: kind, Target: toName})) }
	}
	write := func() error { return must.ErrOf2(m.Write(file, r.Offset, data, false)) }
	rename := func() error { return must.ErrOf2(m.Rename(dir, name, toDir, toName)) }
	kinds := []func() error{
		create(unix.S_IFREG), create(unix.S_IFREG), create(unix.S_IFREG), create(unix.S_IFDIR), create(unix.S_IFDIR),
		create(unix.S_IFLNK), write, write, write, write, rename, rename,
		func() error { return must.ErrOf(m.Remove(dir, name, false)) },
		func() error { return must.ErrOf(m.Remove(dir, name, true)) },
		func() error { return must.ErrOf2(m.Link(file, toDir, toName)) },
		func() error { return must.ErrOf(m.SetAttr(file, inode.Settings{Size: inode.Some(r.Offset)}, nil)) },
		func() error {
			return must.ErrOf(m.SetAttr(file, inode.Settings{Mode: inode.Some(0o700 | m.random.Uint32N(64))}, nil))
		},
		func() error { return must.ErrOf(m.Deallocate(file, r)) },
		func() error { return must.ErrOf2(m.Copy(other, Range{0, r.Length}, file, r.Offset)) },
		func() error { return must.ErrOf(m.SetXattr(file, name, data[:1], 0)) },
	}
	_ = kinds[m.random.IntN(len(kinds))]()
}

func (f *fixture) newMutator(seed uint64, top string) *mutator {
	m := &mutator{f.Call, rand.New(rand.NewPCG(seed, 0)), f.dir(inode.Root, top)}
	for range 150 {
		m.step()
	}
	return m
}

// copyAmidChanges makes some changes after each step of a copy. It describes the copy, and the volume as it began.
func copyAmidChanges(t *testing.T, seed uint64, savingOff bool) (got, want string) {
	f := open(t, &fixture{config: Config{Durability: None}})
	m, to := f.newMutator(seed, "top"), t.TempDir()+"/copy"
	want = describeTree(t, f.config.Dir)
	_, err := f.volume.CopyTo(t.Context(), to, func(capture.Copied) {
		if savingOff {
			f.volume.origin = &capture.Origin{}
		}
		for range 8 {
			m.step()
		}
	})
	if err != nil && savingOff {
		return err.Error(), want
	}
	must.OK(t, err)
	must.Equal(t, "what is left beside the copy", len(must.Get(os.ReadDir(filepath.Dir(to)))(t)), 1)
	return describeTree(t, to), want
}

func TestACopyIsTheVolumeAsItBegan(t *testing.T) {
	for seed := range uint64(40) {
		if got, want := copyAmidChanges(t, seed, false); got != want {
			t.Fatalf("seed %d: got\n%swant\n%s", seed, got, want)
		}
	}
}

func TestWithoutSavingFirstItIsNot(t *testing.T) {
	for seed := range uint64(4) {
		if got, want := copyAmidChanges(t, seed, true); got == want {
			t.Errorf("seed %d: the changes leave no trace, so the test above proves nothing", seed)
		}
	}
}

// A version of a tree can have been the current one between two readings of a shared clock.
type treeVersion struct {
	tree     string
	from, to int64
}

func TestCopiesBesideConcurrentWritersAreEachOneInstant(t *testing.T) {
	f := open(t, &fixture{config: Config{Durability: None}})
	var clock atomic.Int64
	var writers, copiers sync.WaitGroup
	var over atomic.Bool
	histories := make([][]treeVersion, 3)
	for i := range histories {
		m, dir := f.newMutator(uint64(i), fmt.Sprint(i)), f.path(fmt.Sprint(i))
		writers.Go(func() {
			for from := int64(0); ; {
				tree, isLast, next := describeTree(t, dir), over.Load(), clock.Add(1)
				m.step()
				histories[i] = append(histories[i], treeVersion{tree, from, clock.Add(1)})
				from = next
				if isLast {
					return
				}
			}
		})
	}
	copies := make([]string, 12)
	for i := range copies {
		copies[i] = t.TempDir() + "/copy"
	}
	for some := range slices.Chunk(copies, 6) {
		copiers.Go(func() {
			for _, to := range some {
				if _, err := f.volume.CopyTo(t.Context(), to, func(capture.Copied) { runtime.Gosched() }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	copiers.Wait()
	over.Store(true)
	writers.Wait()

	for _, copied := range copies {
		agreeing := make([]int, clock.Load()+1) // by the clock
		for i, history := range histories {
			tree := describeTree(t, fmt.Sprint(copied, "/", i))
			for _, v := range history {
				for now := v.from; v.tree == tree && now < v.to; now++ {
					agreeing[now] |= 1 << i
				}
			}
		}
		must.Equal(t, "the volume was once as its copy is", slices.Contains(agreeing, 1<<len(histories)-1), true)
	}
}

// scratchName returns where a file's data is saved for the copy at a path.
func scratchName(to string, ref inode.Ref) string {
	return fmt.Sprintf("%s.scratch/%x-%x", to, ref.Ino, ref.Gen)
}

func TestAWriteSavesOnlyItsOwnPartOfALargeFile(t *testing.T) {
	f := open(t, &fixture{config: Config{Durability: None}})
	file, to := f.file(inode.Root, "f"), t.TempDir()+"/copy"
	must.OK(t, f.write(file, 0, 8<<20, false))
	must.Get(f.SetAttr(file, inode.Settings{Size: inode.Some[uint64](1 << 40)}, nil))(t)
	var saved unix.Stat_t
	write := sync.OnceFunc(func() {
		must.OK(t, f.write(file, 5<<20, 1, false))
		must.OK(t, unix.Stat(scratchName(to, file), &saved))
		must.Equal(t, "a small part was saved", 0 < saved.Blocks && saved.Blocks*512 < 1<<20, true)
	})
	copied := must.Get(f.volume.CopyTo(t.Context(), to, func(capture.Copied) { write() }))(t)
	must.Equal(t, "bytes that the copier had left, holes apart", copied.Bytes, 8<<20-saved.Blocks*512)
	must.Equal(t, "the copy's size", must.Get(os.Stat(to+"/f"))(t).Size(), 1<<40)
}

func TestARemovalThatFailsDuringACopyLeavesNoLink(t *testing.T) {
	f := open(t, &fixture{})
	f.file(inode.Root, "f")
	try := sync.OnceFunc(func() {
		must.Is(t, "removing it as a directory", must.ErrOf(f.Remove(inode.Root, "f", true)), unix.ENOTDIR)
		var st unix.Stat_t
		must.OK(t, unix.Stat(f.path("f"), &st))
		must.Equal(t, "links", st.Nlink, 1)
	})
	must.Get(f.volume.CopyTo(t.Context(), t.TempDir()+"/copy", func(capture.Copied) { try() }))(t)
}

func TestARemovedFileReachesACopyOnAnotherDisk(t *testing.T) {
	other, err := os.MkdirTemp("/dev/shm", "copy")
	if err != nil {
		must.Skip(t, "there is no second file system to write to: %v", err)
	}
	defer os.RemoveAll(other)
	f := open(t, &fixture{})
	must.OK(t, f.write(f.file(inode.Root, "f"), 0, 5000, false))
	remove := sync.OnceFunc(func() { must.Get(f.Remove(inode.Root, "f", false))(t) })
	must.Get(f.volume.CopyTo(t.Context(), other+"/copy", func(capture.Copied) { remove() }))(t)
	must.Equal(t, "the copy's size", len(must.Get(os.ReadFile(other+"/copy/f"))(t)), 5000)
}

func TestWhatCannotBeSavedFailsTheCopyAndNotTheWrite(t *testing.T) {
	f := open(t, &fixture{})
	file := f.file(inode.Root, "f")
	must.OK(t, f.write(file, 0, 1, false))
	to := t.TempDir() + "/copy"
	_, err := f.volume.CopyTo(t.Context(), to, func(capture.Copied) {
		must.OK(t, os.MkdirAll(scratchName(to, file), 0o700)) // it cannot be opened for writing
		must.OK(t, f.write(file, 0, 1, false))
	})
	must.Is(t, "the copy", err, unix.EISDIR)
	must.Equal(t, "captures that are left", len(f.volume.origin.Active()), 0)
	must.Is(t, "the scratch directory", must.ErrOf(os.Stat(to+".scratch")), os.ErrNotExist)

	ended, cancel := context.WithCancel(t.Context())
	_, err = f.volume.CopyTo(ended, to+"2", func(capture.Copied) { cancel() })
	must.Is(t, "a copy that is cancelled", err, context.Canceled)
}
