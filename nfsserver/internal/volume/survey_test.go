//go:build linux

package volume

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// The walk reads one of two directories first. As it turns to the other, all
// that the other holds moves to the one that has been read.
func TestADirectoryThatMovesDuringAWalkIsFound(t *testing.T) {
	for name, move := range map[string]func(f *fixture, from, to string) error{
		"on the disk": func(f *fixture, from, to string) error {
			return os.Rename(f.path(from+"/from-"+from), f.path(to+"/moved"))
		},
		"by a caller": func(f *fixture, from, to string) error {
			fromDir, _ := f.FindDir([]string{from})
			toDir, _ := f.FindDir([]string{to})
			return must.ErrOf2(f.Rename(fromDir, "from-"+from, toDir, "moved"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, &fixture{})
			var refs []inode.Ref
			for _, top := range []string{"a", "b"} {
				refs = append(refs, f.file(f.dir(f.dir(f.dir(inode.Root, top), "from-"+top), "below"), "f"))
			}
			f.kill()
			f.ahead.Store(int64(time.Hour)) // so that no directory is read again for being new

			started, moved := make(chan struct{}), make(chan error, 1)
			var first string
			f.beforeRead.Store(new(func(path string) error {
				<-started
				if top := filepath.Base(path); filepath.Dir(path) == f.config.Dir && first == "" {
					first = top
				} else if filepath.Dir(path) == f.config.Dir && top != first {
					f.beforeRead.Store(nil)
					time.Sleep(birthTick) // older kernels round a ctime too
					moved <- move(f, top, first)
				}
				return nil
			}))
			f.start()
			close(started)
			must.OK(t, must.Receive(t, "the move", moved))
			f.count()
			for _, ref := range refs {
				must.Get(f.impatient().Stat(ref))(t)
			}
			must.Equal(t, "files", f.volume.Usage().Files, 8)
		})
	}
}

// As the walk turns to each directory of a chain, a caller moves the next one to the root.
func TestAWalkReadsDirectoriesThatEscapeEveryPass(t *testing.T) {
	const depth = 50 // far more than a walk has passes
	f := open(t, &fixture{})
	dirs := []inode.Ref{f.dir(inode.Root, "0")}
	for i := range depth {
		dirs = append(dirs, f.dir(dirs[i], strconv.Itoa(i+1)))
	}
	file := f.file(dirs[depth], "f")
	f.kill()

	started := make(chan struct{})
	moved := 0
	f.beforeRead.Store(new(func(path string) error {
		<-started
		if moved == depth || path != f.path(strconv.Itoa(moved)) {
			return nil
		}
		f.ahead.Add(int64(time.Minute))
		from := dirs[moved]
		moved++
		return must.ErrOf2(f.Rename(from, strconv.Itoa(moved), inode.Root, strconv.Itoa(moved)))
	}))
	f.start()
	close(started)
	f.count()
	must.Get(f.impatient().Stat(file))(t)
	must.Equal(t, "moves", moved, depth)
	must.Equal(t, "files", f.volume.Usage().Files, depth+2)
}
