//go:build kernel

package kernel

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/internal/workload"
	"github.com/nestfs/nestfs/test/must"
)

// mountWith mounts all of a server with a client: "FUSE", or a version of the kernel's.
func mountWith(t *testing.T, s *rig.Server, client string) string {
	t.Helper()
	if client != "FUSE" {
		s.Version = client
		return s.Mount(t, "/")
	}
	rig.Need(t, "fusermount3")
	rig.Run(t, "modprobe", "fuse")
	return rig.MountFUSE(t, &rig.FUSE{Source: s.URL("/"), Args: []string{"--allow-other"}}).Dir
}

// The guest's FUSE is older than that of most machines which run test/fuse.
func TestProgramsThroughFUSE(t *testing.T) {
	rig.Guest{}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{})
		mnt := mountWith(t, s, "FUSE")
		for name := range posixtest.All {
			t.Run("posix/"+name, func(t *testing.T) { workload.POSIX(t, name, workload.Fresh(t, mnt)) })
		}
		workload.Programs(t, s, mnt, "1000")
		t.Run("a large listing", func(t *testing.T) {
			workload.ListMany(t, mountWith(t, rig.Serve(t, &rig.Server{Dir: workload.ManyFiles(t)}), "FUSE"))
		})
	})
}

func TestKillsLoseNothingThroughFUSE(t *testing.T) { testKills(t, "FUSE") }

func TestFUSEAndTheKernelsClientShareWritesAndLocks(t *testing.T) {
	rig.Guest{}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{DefaultPorts: true})
		fuse := mountWith(t, s, "FUSE")
		for _, version := range []string{"3", "4.2"} {
			t.Run(version, func(t *testing.T) { testSharing(t, s, fuse, mountWith(t, s, version)) })
		}
	})
}

// A client of version 3 knows a change only by a file's size and times. Before Linux 6.13, those
// times move in ticks, so it misses a second change within one, whichever client has made it.
const clockTick = 10 * time.Millisecond

func testSharing(t *testing.T, s *rig.Server, fuse, kernel string) {
	for direction, mounts := range map[string][2]string{"FUSE first": {fuse, kernel}, "kernel first": {kernel, fuse}} {
		fresh := func(t *testing.T) (a, b string) {
			a = workload.Fresh(t, mounts[0])
			return a, filepath.Join(mounts[1], filepath.Base(a))
		}
		t.Run(direction+"/writes", func(t *testing.T) {
			a, b := fresh(t)
			var pause time.Duration
			if s.Version == "3" && mounts[1] == kernel {
				pause = 2 * clockTick
			}
			workload.CloseToOpen(t, a, b, pause)
			workload.RandomChanges(t, a, b)
		})
		for _, kind := range puppet.Kinds {
			t.Run(direction+"/"+string(kind), func(t *testing.T) {
				a, b := fresh(t)
				workload.Locks(t, kind, a+"/f", b+"/f")
			})
		}
		t.Run(direction+"/a lock outlives a kill of the server", func(t *testing.T) {
			a, b := fresh(t)
			holder, other := puppet.Open(t, a+"/f"), puppet.Open(t, b+"/f")
			must.OK(t, holder.Lock(puppet.POSIX))
			s.Crash(t)
			must.Is(t, "the other client's lock", other.Lock(puppet.POSIX), unix.EAGAIN)
			waiter := other.Block(func() error { return other.Await(puppet.POSIX) })
			must.OK(t, holder.Write("kept"), holder.Close())
			workload.Woken(t, waiter)
			must.Equal(t, "what the next holder reads", must.Get(other.Read())(t), "kept")
			must.OK(t, other.Close())
		})
	}
}
