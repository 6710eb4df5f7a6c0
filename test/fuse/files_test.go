//go:build linux

package fuse

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/internal/workload"
	"github.com/nestfs/nestfs/test/must"
)

func TestAnOpenFileOutlivesItsName(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		mnt := s.mount().Dir
		for name, c := range map[string]struct{ script, left string }{
			"removed":                {"rm f", ""},
			"renamed over":           {"echo other >g; mv g f", "f"},
			"renamed and removed":    {"mkdir d; mv f d/g; rm d/g", "d"},
			"removed by each name":   {"ln f g; rm f g", ""},
			"removed and made again": {"rm f; echo other >f", "f"},
		} {
			t.Run(name, func(t *testing.T) {
				dir := workload.Fresh(t, mnt)
				first, last := puppet.Open(t, dir+"/f"), puppet.Open(t, dir+"/f")
				must.OK(t, first.Write("before"))
				rig.Sh(t, dir, c.script)
				must.OK(t, first.Write(" and after"), first.Close())
				s.Crash(t)
				must.OK(t, last.Lock(puppet.POSIX)) // which empties the cache
				must.Equal(t, "the open file", must.Get(last.Read())(t), "before and after")
				must.OK(t, last.Close())
				must.Soon(t, "no trace of it", func() bool { return rig.Sh(t, s.Dir, "find . -name '.nfs*'") == "" })
				must.Equal(t, "what is left", names(t, dir), c.left)
			})
		}
		// The kernel may tell of a close after the removal that follows it.
		t.Run("but a closed one does not", func(t *testing.T) {
			dir := mnt + "/brief"
			for range 200 {
				must.OK(t, os.Mkdir(dir, 0o755), os.WriteFile(dir+"/f", nil, 0o644))
				must.OK(t, os.Remove(dir+"/f"), unix.Rmdir(dir))
			}
		})
	})
}

// Programs fall back on these errors. A rename that ignored its flag would lose a file.
func TestWhatNFSLacksIsRefused(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		dir := workload.Fresh(t, serve(t).mount().Dir)
		rig.Sh(t, dir, "echo a >a; echo b >b")
		for to, flag := range map[string]uint{"b": unix.RENAME_EXCHANGE, "c": unix.RENAME_NOREPLACE} {
			err := unix.Renameat2(unix.AT_FDCWD, dir+"/a", unix.AT_FDCWD, dir+"/"+to, flag)
			must.Is(t, "a rename with a flag", err, unix.EINVAL)
		}
		must.Is(t, "O_TMPFILE", must.ErrOf(unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR, 0o600)), unix.EOPNOTSUPP)
		must.Equal(t, "the files", rig.Sh(t, dir, "echo $(cat *)"), "a b")
	})
}

func TestHoles(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		const mib = 1 << 20
		s, a, b := twoMounts(t)
		f := must.Get(os.Create(a + "/f"))(t)
		defer f.Close()
		fd := int(f.Fd())
		seek := func(from int64, whence int) int64 { return must.Get(unix.Seek(fd, from, whence))(t) }
		usedMiB := func(dir string) string { return rig.Sh(t, dir, "echo $(($(stat -c %b f) / 2048))") }
		data := strings.Repeat("x", mib)

		t.Log("a seek counts what has not been sent")
		must.Get(f.WriteAt([]byte(data+data+data), 4*mib))(t)
		must.Equal(t, "the first data", seek(0, unix.SEEK_DATA), 4*mib)
		must.Equal(t, "the hole at the end", seek(4*mib, unix.SEEK_HOLE), 7*mib)

		t.Log("a hole is made in what is cached, and in what has not been sent")
		must.Get(f.WriteAt([]byte("unsent"), 5*mib))(t)
		must.OK(t, unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 5*mib, mib), f.Sync())
		must.Equal(t, "the new hole", seek(4*mib, unix.SEEK_HOLE), 5*mib)
		must.Equal(t, "the data after it", seek(5*mib, unix.SEEK_DATA), 6*mib)
		zeros := strings.Repeat("\x00", mib)
		want := strings.Repeat(zeros, 4) + data + zeros + data
		for _, dir := range []string{a, b, s.Dir} {
			must.Equal(t, "the file is right in "+dir, read(t, dir+"/f") == want, true)
			must.Equal(t, "MiB used in "+dir, usedMiB(dir), "2")
		}

		must.OK(t, unix.Fallocate(fd, 0, 7*mib, 3*mib))
		must.Equal(t, "the size after fallocate", must.Get(f.Stat())(t).Size(), 10*mib)
		must.Equal(t, "MiB used after fallocate", usedMiB(s.Dir), "5")
		must.Is(t, "a mode that NFS lacks", unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 10*mib, mib), unix.EOPNOTSUPP)

		must.Equal(t, "a sparse file of 1 TiB, and its copy", rig.Sh(t, a, `truncate -s 1T huge; echo end >>huge
			cp huge copy; stat -c %s copy; tail -c 4 copy`), "1099511627780\nend")
	})
}

func TestUserAttributes(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s, a, b := twoMounts(t)
		rig.Sh(t, a, "touch file; mkdir directory")
		for _, name := range []string{"/file", "/directory"} {
			get := func(dir, key string) (string, error) {
				buf := make([]byte, 100)
				n, err := unix.Getxattr(dir+name, key, buf)
				return string(buf[:max(n, 0)]), err
			}
			set := func(key, value string, flags int) error { return unix.Setxattr(a+name, key, []byte(value), flags) }
			must.OK(t, set("user.one", "1\x00\xff", unix.XATTR_CREATE), set("user.empty", "", 0))
			for _, dir := range []string{a, b, s.Dir} {
				must.Equal(t, "the value in "+dir, must.Get(get(dir, "user.one"))(t), "1\x00\xff")
			}
			list := make([]byte, must.Get(unix.Listxattr(b+name, nil))(t))
			must.Get(unix.Listxattr(b+name, list))(t)
			keys := slices.Sorted(strings.SplitSeq(strings.TrimSuffix(string(list), "\x00"), "\x00"))
			must.Equal(t, "the keys", strings.Join(keys, " "), "user.empty user.one")

			must.Is(t, "a short buffer", must.ErrOf(unix.Getxattr(b+name, "user.one", make([]byte, 1))), unix.ERANGE)
			must.Is(t, "a short list", must.ErrOf(unix.Listxattr(b+name, make([]byte, 1))), unix.ERANGE)
			must.Is(t, "making one that exists", set("user.one", "2", unix.XATTR_CREATE), unix.EEXIST)
			must.Is(t, "replacing one that does not", set("user.two", "2", unix.XATTR_REPLACE), unix.ENODATA)
			must.Is(t, "another namespace", set("security.test", "2", 0), unix.EOPNOTSUPP)
			must.OK(t, unix.Removexattr(b+name, "user.one"))
			must.Is(t, "one that was removed", must.ErrOf(get(b, "user.one")), unix.ENODATA)
		}
	})
}

func TestAnErrorThatLosesDataIsReported(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t, "--size=4Mi")
		mnt := s.mount().Dir
		must.Equal(t, "the size that df shows", rig.Sh(t, mnt, "df -B1M --output=size . | tail -1"), "4")
		for name, finish := range map[string]func(puppet.File) error{
			"fsync": puppet.File.Sync, "close": puppet.File.Close,
		} {
			t.Run("a full volume, by "+name, func(t *testing.T) {
				small, large := puppet.Open(t, mnt+"/small"), puppet.Open(t, mnt+"/large")
				written := large.Write(strings.Repeat("x", 6<<20))
				must.Is(t, "a large write", errors.Join(written, finish(large)), unix.ENOSPC)
				large.Kill()
				rig.Sh(t, mnt, "dd if=/dev/zero of=rest bs=4k oflag=sync || true")

				t.Log("a reader that comes between does not take the writer's error away")
				written = small.Write(strings.Repeat("x", 20_000))
				rig.Sh(t, mnt, "cat small >/dev/null || true")
				must.Is(t, "a small write", errors.Join(written, finish(small)), unix.ENOSPC)
				small.Kill()

				rig.Sh(t, mnt, "rm large rest; echo room again >small; sync small; rm small")
			})
		}
		t.Run("a full volume, by msync", func(t *testing.T) {
			rig.Sh(t, mnt, "truncate -s 1M sparse; dd if=/dev/zero of=sparse seek=1 bs=1M count=1 conv=fsync")
			f := puppet.Open(t, mnt+"/sparse")
			rig.Sh(t, mnt, "fallocate -l 2M rest; dd if=/dev/zero of=last bs=4k oflag=sync || true")
			must.OK(t, f.Map(), f.Store("text"))
			must.Is(t, "msync", f.SyncMapping(), unix.ENOSPC)
			f.Kill()
			rig.Sh(t, mnt, "rm sparse rest last")
		})
		t.Run("a file that another mount has removed", func(t *testing.T) {
			f := puppet.Open(t, mnt+"/doomed")
			must.OK(t, os.Remove(s.mount().Dir+"/doomed"))
			must.Is(t, "writing", errors.Join(f.Write("text"), f.Close()), unix.ESTALE)
		})
	})
}
