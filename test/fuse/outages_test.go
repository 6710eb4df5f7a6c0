//go:build linux

package fuse

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/internal/workload"
	"github.com/nestfs/nestfs/test/must"
)

// crashAtRandom kills the server after a short while, and returns once each mount has reached the next one.
func (s server) crashAtRandom(random *rand.Rand, mounts ...string) {
	s.t.Helper()
	time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
	s.Crash(s.t)
	for _, mnt := range mounts {
		workload.AwaitClient(s.t, mnt)
	}
}

func TestSQLiteFromTwoMountsKeepsEveryRowAcrossKills(t *testing.T) {
	rig.Need(t, "sqlite3")
	inContainer(t, func(t *testing.T) {
		s, a, b := twoMounts(t)
		var holders, others []puppet.File
		for _, kind := range puppet.Kinds {
			holder := puppet.Open(t, a+"/"+string(kind))
			must.OK(t, holder.Lock(kind))
			holders, others = append(holders, holder), append(others, puppet.Open(t, b+"/"+string(kind)))
		}
		rig.Sh(t, a, "sqlite3 db 'create table t(mount, run, filler, primary key(mount, run))'")
		insert := func(mnt string) (stop func() int) {
			return workload.Repeat(t, mnt,
				`sqlite3 -bail -cmd '.timeout 120000' db "insert into t values('$PWD', $run, randomblob(9000))"`)
		}
		stopA, stopB := insert(a), insert(b)
		random := rand.New(rand.NewPCG(1, 2))
		size := func() int64 { return must.Get(os.Stat(s.Dir + "/db"))(t).Size() }
		for range workload.Scale(10, 100) {
			before := size()
			must.Soon(t, "another row", func() bool { return size() > before })
			s.crashAtRandom(random, a, b)
			for i, kind := range puppet.Kinds {
				expectBusy(t, others[i], kind)
			}
		}
		rowsA, rowsB := stopA(), stopB()
		t.Logf("the mounts added %d and %d rows", rowsA, rowsB)
		for _, dir := range []string{a, b, s.Dir} {
			must.Equal(t, "the database in "+dir, rig.Sh(t, dir, `sqlite3 db "pragma integrity_check;
				select sum(mount = '`+a+`'), sum(mount = '`+b+`') from t"`), fmt.Sprintf("ok\n%d|%d", rowsA, rowsB))
		}
		for i, kind := range puppet.Kinds {
			must.OK(t, holders[i].Write("still held"), holders[i].Unlock(kind), others[i].Lock(kind))
			must.Equal(t, "what the next holder reads", must.Get(others[i].Read())(t), "still held")
		}
	})
}

func TestARestartIsAPause(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		for name, start := range map[string]func(*testing.T, string) (stop func() int){
			"each change is made once": workload.ChangeNames,
			"fio reads what it wrote": func(t *testing.T, mnt string) func() int {
				rig.Need(t, "fio")
				return workload.KeepVerifying(t, mnt)
			},
		} {
			t.Run(name, func(t *testing.T) {
				s, random := serve(t), rand.New(rand.NewPCG(1, 2))
				mnt := s.mount().Dir
				stop := start(t, mnt)
				for range workload.Scale(2, 8) {
					s.crashAtRandom(random, mnt)
					s.crashAtRandom(random, mnt)
					must.OK(t, s.Stop(), s.Start())
					workload.AwaitClient(t, mnt)
				}
				t.Logf("it ran %d times", stop())
			})
		}
		t.Run("a waiter is woken by the next server", func(t *testing.T) {
			s, a, b := twoMounts(t)
			holder, next := puppet.Open(t, a+"/f"), puppet.Open(t, b+"/f")
			must.OK(t, holder.Lock(puppet.POSIX))
			waiter := next.Block(func() error { return next.Await(puppet.POSIX) })
			s.Crash(t)
			must.OK(t, holder.Unlock(puppet.POSIX))
			workload.Woken(t, waiter)
		})
	})
}

func TestUnstableWritesAreSentAgainAfterAKill(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		f, text := puppet.Open(t, s.mount().Dir+"/f"), strings.Repeat("unstable", 1<<19)
		must.OK(t, f.Write(text))
		must.Soon(t, "some of the data on the server", func() bool { return s.calls("write") > 0 })
		must.Equal(t, "commits", s.calls("commit"), 0)

		// A killed server leaves its data in the machine's cache, which a power cut would not.
		s.Kill()
		must.OK(t, os.Truncate(s.Dir+"/f", 0), s.Start(), f.Sync())
		must.Equal(t, "the file is whole", read(t, s.Dir+"/f") == text, true)
	})
}

// A stall is a call that cannot end while the server is away. The file has data that is not yet committed.
type stall func(f puppet.File, mnt string) error

var stalls = map[string]stall{
	"fsync":  func(f puppet.File, _ string) error { return f.Sync() },
	"close":  func(f puppet.File, _ string) error { return f.Close() },
	"lock":   func(f puppet.File, _ string) error { return f.Lock(puppet.POSIX) },
	"create": func(f puppet.File, mnt string) error { return must.ErrOf(f.Open(mnt+"/new", unix.O_CREAT|unix.O_EXCL)) },
}

// duringAbsences runs each stall under each absence, and calls then once the program waits.
func duringAbsences(t *testing.T, stalls map[string]stall, then func(t *testing.T, o outage)) {
	for absence, leave := range absences {
		for name, call := range stalls {
			t.Run(absence+"/"+name, func(t *testing.T) {
				s := serve(t, "--durability=none")
				mnt := s.mount()
				f := puppet.Open(t, mnt.Dir+"/f")
				must.OK(t, f.Write("unsent"), f.Map())
				must.Get(f.Load(1))(t)
				must.OK(t, f.WriteAt("unsent", 0))
				restore := leave(s)
				then(t, outage{s, mnt, f, f.Block(func() error { return call(f, mnt.Dir) }), restore})
			})
		}
	}
}

type outage struct {
	server  server
	mnt     *rig.FUSE
	file    puppet.File
	outcome <-chan error
	restore func()
}

func TestAKilledProgramDiesWhileTheServerIsAway(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		more := map[string]stall{
			"write":   func(f puppet.File, _ string) error { return f.Flood() },
			"msync":   func(f puppet.File, _ string) error { return errors.Join(f.Store("unsent"), f.SyncMapping()) },
			"no call": func(f puppet.File, _ string) error { <-t.Context().Done(); return nil },
		}
		maps.Copy(more, stalls)
		duringAbsences(t, more, func(t *testing.T, o outage) {
			o.file.Kill()

			t.Log("what it wrote is sent later, and it is left with no lock")
			o.restore()
			awaitFree(t, puppet.Open(t, o.server.mount().Dir+"/f"), puppet.POSIX)
			must.OK(t, o.mnt.Stop())
			must.Equal(t, "the file", rig.Sh(t, o.server.Dir, "head -c 6 f"), "unsent")
		})
	})
}

func TestAKilledReaderDiesWhileTheServerIsAway(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		for absence, leave := range absences {
			t.Run(absence, func(t *testing.T) {
				s := serve(t)
				write(t, s.Dir+"/f", strings.Repeat("x", 1<<20))
				mnt := s.mount().Dir
				reader, mapper := puppet.Open(t, mnt+"/f"), puppet.Open(t, mnt+"/f")
				must.OK(t, mapper.Map())
				restore := leave(s)
				reader.Block(func() error { return must.ErrOf(reader.Read()) })
				mapper.Block(func() error { return must.ErrOf(mapper.Load(1)) })
				reader.Kill()
				mapper.Kill()
				restore()
				must.Equal(t, "bytes that the next program reads", len(read(t, mnt+"/f")), 1<<20)
			})
		}
	})
}

// The kernel interrupts a request for any signal, and Go's runtime sends its own threads many.
func TestAHandledSignalFailsNoCall(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		duringAbsences(t, stalls, func(t *testing.T, o outage) {
			o.file.Disturb()
			time.Sleep(50 * time.Millisecond)
			o.restore()
			must.OK(t, must.Receive(t, "the call", o.outcome))
		})
	})
}

// The kernel interrupts a request only once, so the mount is not told of the second signal.
func TestAProgramThatHasHandledASignalCanStillBeKilled(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		duringAbsences(t, map[string]stall{"fsync": stalls["fsync"]}, func(t *testing.T, o outage) {
			o.file.Disturb()
			time.Sleep(50 * time.Millisecond)
			o.file.Kill()
		})
	})
}

func TestANodeCanDieWhileTheServerIsFrozen(t *testing.T) {
	rig.Need(t, "fio")
	inContainer(t, func(t *testing.T) {
		s, mnt := serve(t, "--durability=none"), rig.MountPoint(t)
		// Process 1 has no file open on the mount, as a node's init has none.
		node := rig.Shell("/", fmt.Sprintf(`mount -t proc proc /proc; %s mount %s %s | {
			read -r mounted; cd %[3]s
			fio --name=mapped --ioengine=mmap --rw=write --size=1m --time_based --runtime=1h --thinktime=1ms &
			while dd if=/dev/zero of=written bs=1M count=8 conv=notrunc,fsync; do sleep 0.01; done
		}`, rig.Binary(t), s.URL("/"), mnt))
		node.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS}
		must.OK(t, node.Start())
		ended := must.Background(node.Wait)
		must.Soon(t, "both writers at work", func() bool {
			return rig.Shell(s.Dir, "test -s written -a -s mapped.0.0").Run() == nil
		})
		time.Sleep(500 * time.Millisecond) // for fio to map its file
		freeze(t, s.PID())
		time.Sleep(200 * time.Millisecond)
		must.OK(t, node.Process.Kill())
		must.Contains(t, must.Receive(t, "the node to die", ended).Error(), "killed")
	})
}
