//go:build linux

package fuse

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// The other mount's name can come between the kernel's lookup and its request to create.
func TestATruncatingOpenIsEmptyWhoeverMadeTheFile(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t, "--durability=none")
		a, b := s.mount().Dir, s.mount().Dir
		for i := range 300 {
			name := fmt.Sprint("/", i)
			write(t, a+name+".full", "text")
			linked := must.Background(func() error { return os.Link(a+name+".full", a+name) })
			for began := time.Now(); time.Since(began) < time.Duration(i)*time.Microsecond; {
			}
			fd := must.Get(unix.Open(b+name, unix.O_RDWR|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o666))(t)
			end, err := unix.Seek(fd, 0, unix.SEEK_END)
			must.OK(t, err, unix.Close(fd))
			must.Equal(t, "the end of "+name, end, 0)
			if err := <-linked; !os.IsExist(err) {
				must.OK(t, err)
			}
		}
	})
}

func TestANewNameComesAfterTheFilesWrites(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		_, a, b := twoMounts(t)
		for name, publish := range map[string]func(from, to string) error{"/renamed": os.Rename, "/linked": os.Link} {
			must.OK(t, puppet.Open(t, a+name+".new").Write("whole"), publish(a+name+".new", a+name))
			must.Equal(t, name, read(t, b+name), "whole")
		}
	})
}

func TestAMappingGrowsUnderALock(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		_, a, b := twoMounts(t)
		t.Run("after one through a descriptor that cannot read", func(t *testing.T) {
			mapper := puppet.Open(t, a+"/f")
			writer := must.Get(mapper.Open(a+"/f", unix.O_WRONLY))(t)
			must.OK(t, mapper.Map())
			write(t, b+"/f", "grown")
			must.OK(t, writer.Lock(puppet.POSIX), mapper.Lock(puppet.POSIX))
			must.Equal(t, "the mapping", must.Get(mapper.Load(5))(t), "grown")
		})
		t.Run("after a wait in which this mount wrote", func(t *testing.T) {
			mapper, neighbour, holder := puppet.Open(t, a+"/g"), puppet.Open(t, a+"/g"), puppet.Open(t, b+"/g")
			must.OK(t, mapper.Map(), holder.Lock(puppet.POSIX))
			waiter := mapper.Block(func() error { return mapper.Await(puppet.POSIX) })
			must.OK(t, neighbour.Write("g"), neighbour.Close(), holder.WriteAt("rown", 1), holder.Close())
			must.OK(t, must.Receive(t, "the lock", waiter))
			must.Equal(t, "what sendfile gives", must.Get(mapper.Send())(t), "grown")
		})
	})
}

// The call of a program that is killed may still take effect.
func TestAnOpenFileOutlivesItsNameThoughTheRemoverIsKilled(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		for _, script := range []string{"exec unlink f", "exec mv -T g f"} {
			t.Run(script, func(t *testing.T) {
				s := serve(t, "--durability=none")
				mnt := s.mount()
				write(t, mnt.Dir+"/g", "other")
				f := puppet.Open(t, mnt.Dir+"/f")
				must.OK(t, f.Write("text"), f.Sync())
				rig.Sh(t, mnt.Dir, "stat . f g") // so that the removal is the first call
				thaw, remover := freeze(t, s.PID()), rig.Shell(mnt.Dir, script)
				must.OK(t, remover.Start())
				time.Sleep(300 * time.Millisecond)
				must.OK(t, remover.Process.Kill())
				_ = must.Receive(t, "the remover to die", must.Background(remover.Wait)) // which reports the kill
				thaw()
				time.Sleep(300 * time.Millisecond)

				must.OK(t, f.Write(" and more"), f.Sync(), f.Close(), mnt.Stop())
				must.Equal(t, "hidden files", rig.Sh(t, s.Dir, "find . -name '.nfs*'"), "")
			})
		}
	})
}

func TestTheCommandTellsOfWritesThatAKilledProgramLost(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t, "--size=1Mi")
		mnt := s.mount()
		f := puppet.Open(t, mnt.Dir+"/f")
		thaw := freeze(t, s.PID())
		must.OK(t, f.Write(string(make([]byte, 2<<20))))
		f.Kill()
		thaw()
		_ = mnt.Stop() // it fails if it meets the loss first
		must.Contains(t, mnt.Output(), "lost", "no space")
	})
}

// A thread that waits in the kernel for one of the mount's own answers would keep the process from ever ending.
func TestTheCommandCanBeKilledWhileItWaitsForARead(t *testing.T) {
	rig.NeedRoot(t) // for fusectl
	inContainer(t, func(t *testing.T) {
		for name, dropPages := range map[string]func(*rig.FUSE, puppet.File){
			"at an unlock": func(_ *rig.FUSE, holder puppet.File) {
				holder.Block(func() error { return holder.Unlock(puppet.POSIX) })
			},
			"after an interrupt": func(mnt *rig.FUSE, _ puppet.File) {
				_ = mnt.Signal(unix.SIGTERM) // it is running
				time.Sleep(200 * time.Millisecond)
			},
		} {
			t.Run(name, func(t *testing.T) {
				s := serve(t)
				write(t, s.Dir+"/f", "text")
				mnt, control := s.mount(), rig.MountPoint(t)
				must.OK(t, unix.Mount("none", control, "fusectl", 0, ""))
				abort := fmt.Sprint(control, "/", mountAt(t, mnt.Dir).Minor, "/abort")
				defer os.WriteFile(abort, []byte("1"), 0) //nolint:errcheck // it matters only if the test fails

				holder, reader := puppet.Open(t, mnt.Dir+"/f"), puppet.Open(t, mnt.Dir+"/f")
				must.OK(t, holder.Lock(puppet.POSIX), reader.Map())
				defer freeze(t, s.PID())()
				reader.Block(func() error { return must.ErrOf(reader.Load(1)) })
				dropPages(mnt, holder)
				must.OK(t, mnt.Signal(unix.SIGKILL))
				must.Receive(t, "the command to die", mnt.Exited())
			})
		}
	})
}
