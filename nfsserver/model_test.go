//go:build linux

package nfsserver

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// A model does each operation through the server and on a local directory.
type model struct {
	*fixture
	local   string
	random  *rand.Rand
	top     handle
	handles map[handle]string // each one seen, and a hard link that pins its local twin
}

func (m *model) pick() string {
	parts := make([]string, 1+m.random.IntN(3))
	for i := range parts {
		parts[i] = string("abc"[m.random.IntN(3)])
	}
	return strings.Join(parts, "/")
}

// parent resolves all of a path but its last name.
func (m *model) parent(path string) (dir handle, name string, err error) {
	parts := strings.Split(path, "/")
	dir = m.top
	for _, part := range parts[:len(parts)-1] {
		dir, err = m.lookup(dir, part)
		if err != nil {
			return "", "", err
		}
	}
	attr, err := m.GetAttr(dir)
	if err == nil && attr.Type != gonfs.FileTypeDirectory {
		err = unix.ENOTDIR
	}
	return dir, parts[len(parts)-1], err
}

// inVersion4 returns the error that RFC 8881 has in place of the kernel's.
func inVersion4(op int, err error) error {
	switch renames := op == 6 || op == 7; {
	case renames && (err == unix.EISDIR || err == unix.ENOTDIR):
		return unix.EEXIST
	case op == 8 && err == unix.EPERM:
		return unix.EISDIR
	}
	return err
}

func (m *model) step() error {
	path, other := m.pick(), m.pick()
	here, there := filepath.Join(m.local, path), filepath.Join(m.local, other)
	dir, name, err := m.parent(path)
	toDir, toName, toErr := m.parent(other)
	if err != nil || toErr != nil {
		return nil
	}
	file, _ := m.lookup(dir, name)
	var got, want error
	op := m.random.IntN(12)
	switch {
	case op < 2:
		got, want = must.ErrOf(m.Create(dir, name, mode(0o600), true)), unix.Mknod(here, unix.S_IFREG|0o600, 0)
	case op < 4:
		got, want = must.ErrOf(m.Mkdir(dir, name, mode(0o700))), unix.Mkdir(here, 0o700)
	case op < 6 && m.version4: // which has one call for both
		got, want = m.Remove(dir, name), unix.Unlink(here)
		if want == unix.EISDIR {
			want = unix.Rmdir(here)
		}
	case op == 4:
		got, want = m.Remove(dir, name), unix.Unlink(here)
	case op == 5:
		got, want = m.Rmdir(dir, name), unix.Rmdir(here)
	case op < 8:
		got, want = m.Rename(dir, name, toDir, toName), unix.Rename(here, there)
	case file == "":
	case op == 8:
		got, want = m.Link(file, toDir, toName), unix.Link(here, there)
	case op == 9:
		size := m.random.Uint64N(40_000)
		got, want = m.SetAttr(file, settings{Size: &size}), unix.Truncate(here, int64(size))
	default:
		data, offset := bytes.Repeat([]byte{byte(m.random.Uint32())}, 1+m.random.IntN(9000)), m.random.Uint64N(60_000)
		got = must.ErrOf(m.Write(file, data, offset, false))
		var fd int
		fd, want = unix.Open(here, unix.O_WRONLY, 0)
		if want == nil {
			want = errors.Join(must.ErrOf(unix.Pwrite(fd, data, int64(offset))), unix.Close(fd))
		}
	}
	if want == unix.EEXIST && op >= 5 && op < 8 {
		want = unix.ENOTEMPTY // POSIX allows either, and XFS says this
	}
	if m.version4 {
		want = inVersion4(op, want)
	}
	if got != want {
		//nolint:errorlint // either may be nil
		return fmt.Errorf("operation %d on %s and %s: the server says %v, and the kernel %v",
			op, path, other, got, want)
	}
	return nil
}

// compare checks that two trees agree, and that a file has one handle for life.
func (m *model) compare(dir handle, local string) {
	var want []string
	for _, entry := range must.Get(os.ReadDir(local))(m.t) {
		want = append(want, entry.Name())
	}
	must.Equal(m.t, "names in "+local, fmt.Sprint(slices.Sorted(slices.Values(m.list(dir, nil)))), fmt.Sprint(want))
	for _, name := range want {
		h, path := must.Get(m.lookup(dir, name))(m.t), filepath.Join(local, name)
		info := must.Get(os.Stat(path))(m.t)
		if info.IsDir() {
			must.Equal(m.t, "the parent of "+path, must.Get(m.lookup(h, ".."))(m.t), dir)
			m.compare(h, path)
			continue
		}
		must.Equal(m.t, "the content of "+path, m.content(h) == string(must.Get(os.ReadFile(path))(m.t)), true)
		if pin, seen := m.handles[h]; seen {
			must.Equal(m.t, "an old handle is for the same file", os.SameFile(info, must.Get(os.Stat(pin))(m.t)), true)
		} else {
			m.handles[h] = filepath.Join(m.local+".pins", fmt.Sprint(len(m.handles)))
			must.OK(m.t, os.Link(path, m.handles[h]))
		}
	}
}

// checkHandles uses old handles before any lookup can have refreshed them.
func (m *model) checkHandles() {
	for h, pin := range m.handles {
		var st unix.Stat_t
		must.OK(m.t, unix.Stat(pin, &st))
		if attr, err := m.GetAttr(h); st.Nlink == 1 {
			must.Is(m.t, "a removed file's handle", err, unix.ESTALE)
		} else {
			must.OK(m.t, err)
			must.Equal(m.t, "size and links", [2]uint64{attr.Filesize, uint64(attr.Nlink)},
				[2]uint64{uint64(st.Size), uint64(st.Nlink) - 1})
		}
	}
}

func newModel(f *fixture, seed uint64) *model {
	m := &model{
		fixture: f,
		local:   filepath.Join(f.t.TempDir(), "tree"),
		random:  rand.New(rand.NewPCG(seed, 0)),
		handles: map[handle]string{},
	}
	must.OK(f.t, errors.Join(os.Mkdir(m.local, 0o700), os.Mkdir(m.local+".pins", 0o700)))
	m.top = f.dir(f.root, fmt.Sprint("top", seed))
	return m
}

// checkUsage compares the running count with a fresh walk, by way of a restart.
func (f *fixture) checkUsage() {
	f.t.Helper()
	must.OK(f.t, f.served.Count(f.t.Context()))
	counted := f.served.Usage()
	f.restart()
	must.OK(f.t, f.served.Count(f.t.Context()))
	walked := f.served.Usage()
	var overhead int64
	files := map[uint64]bool{}
	must.OK(f.t, filepath.WalkDir(f.path(), func(path string, d fs.DirEntry, err error) error {
		var st unix.Stat_t
		if d.Name() == DefaultStateDir {
			return fs.SkipDir
		}
		if path != f.path() {
			err = errors.Join(err, unix.Lstat(path, &st))
			if !files[st.Ino] && d.Type().IsRegular() {
				overhead += f.extentMapBytes(path, &st)
			}
			files[st.Ino] = true
		}
		return err
	}))
	if late := walked.Bytes - counted.Bytes; late > 0 && late <= overhead {
		counted.Bytes = walked.Bytes
	}
	must.Equal(f.t, "counted use", counted, walked)
	must.Equal(f.t, "files", counted.Files, int64(len(files)))
}

// extentMapBytes returns what a sparse file's blocks hold besides data. ext4 takes
// such a block when the kernel writes the file back, which can be after the server's last look.
func (f *fixture) extentMapBytes(path string, st *unix.Stat_t) int64 {
	const block = 4096
	rest := st.Blocks * 512
	if rest >= st.Size+block {
		return 0 // it counts for its size
	}
	fd, err := unix.Open(path, unix.O_RDONLY, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	for at := int64(0); at < st.Size; at += block {
		if data, err := unix.Seek(fd, at, unix.SEEK_DATA); err == nil && data == at {
			rest -= block
		}
	}
	return max(0, rest)
}

func TestRandomOperationsAgreeWithALocalDirectory(t *testing.T) {
	inEachVersion(t, testRandomOperations)
}

func testRandomOperations(t *testing.T, version4 bool) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := serve(t, &fixture{volume: VolumeConfig{Limit: 64 << 20, Durability: None}, version4: version4})
			m := newModel(f, seed)
			for range 12 {
				for range 150 {
					must.OK(t, m.step())
				}
				m.checkHandles()
				m.compare(m.top, m.local)
				m.checkUsage()
				m.checkHandles()
			}
		})
	}
}

func TestConcurrentClientsAgreeWithTheirModels(t *testing.T) { inEachVersion(t, testConcurrentClients) }

func testConcurrentClients(t *testing.T, version4 bool) {
	f := serve(t, &fixture{volume: VolumeConfig{Limit: 64 << 20}, version4: version4})
	var wg sync.WaitGroup
	var models []*model
	for seed := range uint64(6) {
		m := newModel(f, seed)
		models = append(models, m)
		wg.Go(func() {
			for range 500 {
				if err := m.step(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	// Their directories move under them, too.
	moving := f.dir(f.root, "moving")
	for i := range 60 {
		name := fmt.Sprint("top", i%6)
		must.OK(t, errors.Join(f.Rename(f.root, name, moving, name), f.Rename(moving, name, f.root, name)))
	}
	wg.Wait()
	for _, m := range models {
		m.compare(m.top, m.local)
	}
	f.checkUsage()
}

func TestClientsRacingOnOneTreeKeepTheCountRight(t *testing.T) { inEachVersion(t, testRacingClients) }

func testRacingClients(t *testing.T, version4 bool) {
	f := serve(t, &fixture{volume: VolumeConfig{Limit: 1 << 20, Durability: None}, version4: version4})
	dirs := []handle{f.root, f.dir(f.root, "x"), f.dir(f.root, "y")}
	var wg sync.WaitGroup
	for seed := range uint64(8) {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(seed, 1))
			pick := func() (handle, string) { return dirs[r.IntN(3)], fmt.Sprint(r.IntN(4)) }
			for range 600 {
				dir, name := pick()
				toDir, toName := pick()
				h, err := f.Create(dir, name, mode(0o666), false)
				if err == nil {
					err = []func() error{
						func() error {
							return must.ErrOf(f.Write(h, make([]byte, r.IntN(200_000)), r.Uint64N(100_000), false))
						},
						func() error { return f.Rename(dir, name, toDir, toName) },
						func() error { return f.Link(h, toDir, toName) },
						func() error { return f.Remove(dir, name) },
						func() error {
							_, _, err := f.ReadDir(dir, 0, 4096, nil)
							return err
						},
					}[r.IntN(5)]()
				}
				if !slices.Contains([]error{nil, unix.ENOENT, unix.ESTALE, unix.EEXIST, unix.ENOSPC}, err) {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	f.checkUsage()
}
