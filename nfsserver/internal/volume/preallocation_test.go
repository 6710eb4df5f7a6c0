//go:build linux

package volume

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// mountXFS returns the root of a new XFS on a loop device.
func mountXFS(t *testing.T) string {
	image, dir := t.TempDir()+"/image", t.TempDir()
	const script = `truncate -s 4G "$1" && mkfs.xfs -q "$1" && mount -o loop "$1" "$2"`
	if out, err := exec.Command("sh", "-c", script, "sh", image, dir).CombinedOutput(); err != nil {
		must.Skip(t, "this test needs root, mkfs.xfs, loop devices and a kernel with XFS: %v: %s", err, out)
	}
	t.Cleanup(func() { must.OK(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestExtendingAFileDoesNotChargeWhatXFSPreallocated(t *testing.T) {
	const mib, written = 1 << 20, 34 << 20
	xfs := mountXFS(t)
	resize := func(size uint64) func(*fixture, inode.Ref) error {
		return func(f *fixture, file inode.Ref) error {
			return must.ErrOf(f.SetAttr(file, inode.Settings{Size: inode.Some(size)}, nil))
		}
	}
	for name, c := range map[string]struct {
		extend func(*fixture, inode.Ref) error
		adds   int64
	}{
		"by truncating it, far":      {resize(1 << 30), 0},
		"by truncating it, a little": {resize(written + 4*mib), 0},
		"by a distant write": {
			func(f *fixture, file inode.Ref) error { return f.write(file, 1<<30, mib, false) }, mib,
		},
		"by a distant allocation": {
			func(f *fixture, file inode.Ref) error { return must.ErrOf(f.Allocate(file, Range{1 << 30, mib})) }, mib,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, &fixture{config: Config{Dir: must.Get(os.MkdirTemp(xfs, ""))(t), Limit: 100 * mib}})
			file := f.file(inode.Root, "f")
			for offset := uint64(0); offset < written; offset += mib {
				must.OK(t, f.write(file, offset, mib, false))
			}
			must.Equal(t, "XFS has preallocated", must.Get(f.Stat(file))(t).Used > written+8*mib, true)
			must.Equal(t, "use before", f.volume.Usage().Bytes, written)

			must.OK(t, c.extend(f, file))
			must.Equal(t, "use after", f.volume.Usage().Bytes, written+c.adds)
			must.OK(t, must.ErrOf2(f.Commit(file)))
			f.kill()
			f.start()
			f.count()
			must.Equal(t, "use, as a walk counts it", f.volume.Usage().Bytes, written+c.adds)
		})
	}
}
