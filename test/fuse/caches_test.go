//go:build linux

package fuse

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/internal/workload"
	"github.com/nestfs/nestfs/test/must"
)

func TestCloseToOpen(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s, a, b := twoMounts(t)
		workload.CloseToOpen(t, a, b, 0)
		workload.CloseToOpen(t, b, a, 0)

		t.Run("with the file open all along", func(t *testing.T) {
			puppet.Open(t, b+"/close-to-open")
			workload.CloseToOpen(t, a, b, 0)
		})
		t.Run("with its size and time as they were", func(t *testing.T) {
			rig.Sh(t, a, "printf old >dated; touch -d 2001-01-01 dated")
			must.Equal(t, "the file", read(t, b+"/dated"), "old")
			rig.Sh(t, a, "printf new >dated; touch -d 2001-01-01 dated")
			must.Equal(t, "the file", read(t, b+"/dated"), "new")
		})
		t.Run("with another file in its place", func(t *testing.T) {
			for i := range 5 {
				write(t, a+"/next", fmt.Sprint(i))
				must.OK(t, os.Rename(a+"/next", a+"/replaced"))
				must.Equal(t, "the file", read(t, b+"/replaced"), fmt.Sprint(i))
			}
		})
		// The kernel asks for a size before a read, but not before these.
		t.Run("with a mapping or sendfile, and no fstat", func(t *testing.T) {
			grown := func(name string) puppet.File {
				write(t, b+name, "")
				read(t, b+name)
				write(t, a+name, "grown")
				return puppet.Open(t, b+name)
			}
			sent, err := grown("/sent").Send()
			if err != nil || sent != "grown" {
				t.Errorf("sendfile gave %q, %v", sent, err)
			}
			f := grown("/mapped")
			must.OK(t, f.Map())
			must.Equal(t, "the mapping", must.Get(f.Load(5))(t), "grown")
		})
		t.Run("with another directory in its place", func(t *testing.T) {
			for i := range 5 {
				rig.Sh(t, a, fmt.Sprint("rm -rf build; mkdir build; touch build/", i))
				must.Equal(t, "the listing", names(t, b+"/build"), fmt.Sprint(i))
			}
		})
		t.Run("a name that another mount has removed can be made again", func(t *testing.T) {
			for _, script := range []string{"echo >again", "echo >>again", "dd of=again conv=excl", "mkdir again"} {
				rig.Sh(t, b, "touch again; rm "+a+"/again; "+script+"; rm -r again")
			}
		})
		t.Run("close commits", func(t *testing.T) {
			f := puppet.Open(t, a+"/large")
			must.OK(t, f.Write(strings.Repeat("x", 4<<20)))
			within(t, "commits", s.callsDuring(func() { must.OK(t, f.Close()) }, "commit"), 1, 4)
			must.Equal(t, "bytes on the server", len(read(t, s.Dir+"/large")), 4<<20)
		})
		t.Run("a file that has not changed is not read again", func(t *testing.T) {
			write(t, a+"/kept", strings.Repeat("x", 100_000))
			within(t, "the first reads", s.callsDuring(func() { read(t, b+"/kept") }, "read"), 1, 25)
			must.Equal(t, "further reads", s.callsDuring(func() { read(t, b+"/kept") }, "read"), 0)
		})
	})
}

// With FUSE's writeback cache, the kernel would believe only the size that it knows itself.
func TestAnOpenFileShowsAnotherMountsGrowth(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		_, a, b := twoMounts(t)
		reader := puppet.Open(t, a+"/f")
		must.OK(t, reader.Write("one"), reader.Sync())
		must.Equal(t, "the file", must.Get(reader.Read())(t), "one")
		rig.Sh(t, b, "printf ' two' >>f")
		must.Soon(t, "the growth", func() bool { return must.Get(reader.Read())(t) == "one two" })
	})
}

func TestAMountSeesItsOwnWritesBeforeTheyAreSent(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		mnt := serve(t).mount().Dir
		f := puppet.Open(t, mnt+"/f")
		must.OK(t, f.Write("unsent"))
		must.Equal(t, "a fresh size, and a read past the cache",
			rig.Sh(t, mnt, "stat --cached=never -c %s f; dd if=f iflag=direct status=none"), "6\nunsent")

		t.Log("nor do they undo a later truncation, or a later time")
		must.OK(t, f.Write(" and more"), os.Truncate(mnt+"/f", 2), f.WriteAt("U", 0))
		must.OK(t, unix.Utimes(mnt+"/f", []unix.Timeval{{Sec: 1000}, {Sec: 1000}}), f.Close())
		must.Equal(t, "the time and the text", rig.Sh(t, mnt, "stat --cached=never -c %Y f; cat f"), "1000\nUn")
	})
}

func TestWritesAreSentWithoutAClose(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		mnt := s.mount().Dir
		f := puppet.Open(t, mnt+"/f")
		must.OK(t, f.Write("one"))
		must.Soon(t, "a write that nobody syncs", func() bool { return read(t, s.Dir+"/f") == "one" })

		other := must.Get(puppet.Start(t, nil).Open(mnt+"/f", unix.O_RDONLY))(t)
		must.OK(t, f.WriteAt("two", 0), other.Sync())
		must.Equal(t, "the file after another program's fsync", read(t, s.Dir+"/f"), "two")

		for _, flags := range []int{unix.O_SYNC, unix.O_DSYNC, unix.O_DIRECT, unix.O_SYNC | unix.O_APPEND} {
			name := fmt.Sprintf("/flags-%x", flags)
			must.OK(t, must.Get(f.Open(mnt+name, unix.O_WRONLY|unix.O_CREAT|flags))(t).Write("now"))
			must.Equal(t, name, read(t, s.Dir+name), "now")
		}
	})
}

func TestAppendsInTurnKeepEveryLine(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s, a, b := twoMounts(t)
		const lines = `for i in $(seq 10); do %s; done; exec 3>&- 4>&-`
		for name, turn := range map[string]string{
			"opened each time": `echo a$i >>$a; echo b$i >>$b`,
			"kept open":        `echo a$i >&3; echo b$i >&4`,
			"under a lock":     `flock 3; echo a$i >&3; flock -u 3; flock 4; echo b$i >&4; flock -u 4`,
		} {
			t.Run(name, func(t *testing.T) {
				file := "/" + strings.ReplaceAll(name, " ", "-")
				rig.Sh(t, "/", fmt.Sprintf("a=%s b=%s; exec 3>>$a 4>>$b; "+lines, a+file, b+file, turn))
				must.Equal(t, "the file", strings.TrimSpace(read(t, s.Dir+file)),
					rig.Sh(t, "/", fmt.Sprintf(lines, "echo a$i; echo b$i")))
			})
		}
		t.Run("at once, within one mount", func(t *testing.T) {
			must.Equal(t, "different lines", rig.Sh(t, a, `for p in 1 2 3 4; do
				for i in $(seq 50); do echo $p.$i; done >>together & done; wait; sort -u together | wc -l`), "200")
		})
	})
}

func TestMappings(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s, a, b := twoMounts(t)
		mapped := func(t *testing.T, name string) puppet.File {
			write(t, a+name, "old")
			f := puppet.Open(t, a+name)
			must.OK(t, f.Map(), f.Store("new"))
			return f
		}
		for name, send := range map[string]func(puppet.File) error{
			"msync":     puppet.File.SyncMapping,
			"fsync":     puppet.File.Sync,
			"close":     puppet.File.Close,
			"unlocking": func(f puppet.File) error { return f.Unlock(puppet.POSIX) },
		} {
			t.Run("a store is sent by "+name, func(t *testing.T) {
				f := mapped(t, "/"+name)
				must.OK(t, f.Lock(puppet.POSIX), f.Store("NEW"), send(f))
				must.Equal(t, "the file", read(t, b+"/"+name), "NEW")
			})
		}
		t.Run("a store after close is sent when the program ends", func(t *testing.T) {
			f := mapped(t, "/late")
			must.OK(t, f.Close(), f.Store("end"))
			f.Kill()
			must.Soon(t, "the store", func() bool { return read(t, s.Dir+"/late") == "end" })
		})
		t.Run("of a file that is open for appending", func(t *testing.T) {
			write(t, a+"/log", "old")
			f := must.Get(puppet.Start(t, nil).Open(a+"/log", unix.O_RDWR|unix.O_APPEND))(t)
			must.OK(t, f.Map(), f.Store("new"), f.Write(" line"))
			must.Equal(t, "the mapping", must.Get(f.Load(8))(t), "new line")
			must.OK(t, f.Close())
			must.Equal(t, "the file", read(t, b+"/log"), "new line")
		})
		t.Run("stores, reads and writes agree", func(t *testing.T) {
			f := mapped(t, "/mixed")
			must.Equal(t, "what another program reads", read(t, a+"/mixed"), "new")
			must.OK(t, f.WriteAt("f", 0))
			must.Equal(t, "the mapping", must.Get(f.Load(3))(t), "few")
		})
		t.Run("a lock shows another mount's write", func(t *testing.T) {
			f := mapped(t, "/shared")
			must.OK(t, f.SyncMapping())
			rig.Sh(t, b, "printf two 1<>shared")
			must.OK(t, f.Lock(puppet.POSIX))
			must.Equal(t, "the mapping", must.Get(f.Load(3))(t), "two")
		})
	})
}

func TestNamesAndAttributesAreCachedBriefly(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s, a, b := twoMounts(t)
		stat := func(name string) error { return must.ErrOf(os.Stat(b + name)) }

		t.Log("that a name is missing is not cached")
		must.Is(t, "a file that is yet to be made", stat("/f"), unix.ENOENT)
		write(t, a+"/f", "")
		must.OK(t, stat("/f"))

		within(t, "calls for 1000 stats", s.callsDuring(func() {
			for range 1000 {
				must.OK(t, stat("/f"))
			}
		}, "getattr", "lookup"), 0, 100)

		must.OK(t, os.Chmod(a+"/f", 0o600))
		must.Soon(t, "the new mode", func() bool { return must.Get(os.Stat(b+"/f"))(t).Mode() == 0o600 })
		must.OK(t, os.Rename(a+"/f", a+"/g"))
		must.Soon(t, "the old name gone", func() bool { return os.IsNotExist(stat("/f")) })
		must.Soon(t, "the new name listed", func() bool { return names(t, b) == "g" })
	})
}

func TestAListingBringsItsFilesAttributes(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		rig.Sh(t, s.Dir, "mkdir d; for i in $(seq 2000); do echo $i >d/$i; done")
		mnt := s.mount().Dir
		within(t, "lookups for ls -l", s.callsDuring(func() {
			must.Equal(t, "files listed", rig.Sh(t, mnt, "ls -lUn d | grep -c '^-'"), "2000")
		}, "lookup"), 0, 1000)

		t.Log("each listing counts as a lookup, so the kernel can forget some files and go on using others")
		held := puppet.Open(t, mnt+"/d/7")
		for range 2 {
			names(t, mnt+"/d")
			rig.Run(t, "mount", "-i", "-o", "remount", mnt) // this drops the names that are not in use
			must.OK(t, held.WriteAt("seven", 0), held.Sync())
			must.Equal(t, "two files", rig.Sh(t, mnt, "cat d/7 d/8"), "seven8")
		}
	})
}

func TestFilesInUseOutliveALargeListing(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := rig.Serve(t, &rig.Server{Dir: workload.ManyFiles(t)})
		workload.ListMany(t, rig.MountFUSE(t, &rig.FUSE{Source: s.URL("/")}).Dir)
	})
}

func TestLargeReadsAndWritesStayLarge(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s, a, b := twoMounts(t)
		callsFor := func(dir, script, name string) int {
			return s.callsDuring(func() { rig.Sh(t, dir, script) }, name)
		}
		// A buffer that starts within a page can take two calls.
		within(t, "writes for 16 MiB", callsFor(a, "dd if=/dev/zero of=f bs=1M count=16", "write"), 16, 32)
		within(t, "reads for 16 MiB", callsFor(b, "dd if=f of=/dev/null bs=1M iflag=direct", "read"), 16, 33)

		t.Log("before each write the kernel asks for security.capability, which is not the server's to answer")
		must.Equal(t, "calls for attributes", callsFor(a, "seq 100 | dd of=small bs=1; ls -l", "getxattr"), 0)
	})
}

func TestTheKernelMayHaveManyCallsInTheBackground(t *testing.T) {
	rig.NeedRoot(t) // for fusectl
	inContainer(t, func(t *testing.T) {
		const byDefault = 12
		mnt, control := serve(t).mount().Dir, rig.MountPoint(t)
		must.OK(t, unix.Mount("none", control, "fusectl", 0, ""))
		var limit int
		must.Get(fmt.Sscan(read(t, fmt.Sprint(control, "/", mountAt(t, mnt).Minor, "/max_background")), &limit))(t)
		within(t, "max_background", limit, byDefault+1, 1<<16)
	})
}

func TestANameThatAnotherMountHasJustRemovedCanBeMade(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		_, a, b := twoMounts(t)
		for range 10 {
			must.OK(t, os.Mkdir(a+"/lock", 0o777))
			for range 3 {
				must.Is(t, "while it is there", os.Mkdir(b+"/lock", 0o777), os.ErrExist)
			}
			must.OK(t, os.Remove(a+"/lock"), os.Mkdir(b+"/lock", 0o777), os.Remove(b+"/lock"))
		}
	})
}
