//go:build linux

package crash

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	_ "github.com/nestfs/nestfs/nfsserver" // so that go test forgets its result when the server changes
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

var (
	seed  = flag.Uint64("seed", 1, "chooses what happens between a kill and the repeated call")
	flood = flag.Duration("flood", 0, "the least time for which other clients make changes before a call is repeated")
)

func serve(t *testing.T, dir string, args ...string) *rig.Server {
	must.OK(t, os.Chmod(dir, 0o777))
	return rig.Serve(t, &rig.Server{Dir: dir, Args: args})
}

func inEachVersion(t *testing.T, test func(t *testing.T, version string)) {
	for _, version := range []string{"3", "4.2"} {
		t.Run(version, func(t *testing.T) { test(t, version) })
	}
}

func nothing() {}

func kill(t *testing.T, s *rig.Server) {
	s.Kill()
	must.OK(t, s.Start())
}

func stop(t *testing.T, s *rig.Server) {
	must.OK(t, s.Stop())
	must.OK(t, s.Start())
}

// failAStart stops the server, and starts it first while its port is taken.
func failAStart(t *testing.T, s *rig.Server) {
	must.OK(t, s.Stop())
	taken := must.Get(net.Listen("tcp", s.Addr()))(t)
	must.Contains(t, s.RunToFailure(t), "in use")
	must.OK(t, taken.Close())
	must.OK(t, s.Start())
}

func TestAKillAtAnySystemCallLeavesAChangeToRunOnce(t *testing.T) {
	inEachVersion(t, func(t *testing.T, version string) {
		for i, c := range changes {
			if c.only42 && version != "4.2" {
				continue
			}
			// Not in parallel: a child that another test forks would hold a taken port until its exec.
			t.Run(c.name, func(t *testing.T) { sweep(t, version, c, rand.New(rand.NewPCG(*seed, uint64(i)))) })
		}
	})
}

// sweep kills the server one stop later each time, until it gets as far as its reply.
func sweep(t *testing.T, version string, c change, random *rand.Rand) {
	s := serve(t, rig.Dir(t))
	mishap := func() {
		if mishaps := []func(*testing.T, *rig.Server){kill, stop, failAStart}; random.IntN(6) == 0 {
			mishaps[random.IntN(len(mishaps))](t, s)
		}
	}
	address := func() string { return fmt.Sprint("127.0.0.", 1+random.IntN(3)) }
	kills, unanswered := 0, map[bool]int{} // by whether the change had happened
	for at, answered := 1, false; !answered; at++ {
		if testing.Short() {
			at += random.IntN(4)
		}
		var removeTrap func()
		tr := newTrial(t, s, version, fmt.Sprint(at), c, func() { removeTrap = trap{PID: s.PID(), Stop: at}.set(t) })
		answered = tr.wasAnswered()
		removeTrap()
		kill(t, s)
		kills++
		happened := c.happened(tr.scene)
		if !answered {
			unanswered[happened]++
		}
		mishap()
		check := tr.meddle(fmt.Sprint("killed at stop ", at))
		mishap()
		if happened && random.IntN(4) == 0 {
			tr.repeatInVain(address())
			kill(t, s)
		}
		check(tr.repeat(address()))
		must.OK(t, os.RemoveAll(tr.path))
	}
	t.Logf("%d kills: %d before the change, and %d between it and its reply",
		kills, unanswered[false], unanswered[true])
	if !testing.Short() && (unanswered[false] == 0 || unanswered[true] == 0) {
		t.Error("the kills did not fall on both sides of the change")
	}
}

func TestTwoTruncationsCanBeInDoubt(t *testing.T) {
	inEachVersion(t, func(t *testing.T, version string) {
		s := serve(t, rig.Dir(t))
		for i, after := range [][]bool{{true, true}, {true, false}, {false, false}} {
			var trials [2]trial
			var nodes [2]*node
			var scenes [2]scene
			for j := range trials {
				nodes[j] = newNode(t, s, version)
				scenes[j] = newScene(nodes[j], fmt.Sprint(i, "-", j))
			}
			removeTrap := trap{PID: s.PID(), Truncations: after}.set(t)
			for j, sc := range scenes {
				do := func(c *nfsclient.Client) (nfsclient.Handle, error) { return truncate.do(c, sc) }
				trials[j] = trial{sc, truncate, nodes[j].send(do)}
			}
			must.Equal(t, "a call was answered", trials[0].wasAnswered() || trials[1].wasAnswered(), false)
			removeTrap()
			kill(t, s)
			first, second := truncate.happened(scenes[0]), truncate.happened(scenes[1])
			must.Equal(t, "which were made", [2]bool{first || second, first && second}, [2]bool(after))
			checks := [2]func(answer){trials[0].meddle(fmt.Sprint(after)), trials[1].meddle(fmt.Sprint(after))}
			for j, tr := range trials {
				checks[j](tr.repeat("127.0.0.1"))
				must.Equal(t, "the mode, which is set after the size", tr.statOld().Mode(), 0o666)
			}
		}
	})
}

func TestACallIsRememberedWhileOthersChangeAtFullSpeed(t *testing.T) {
	s := serve(t, rig.Dir(t), "--durability=none")
	var trials []trial
	var checks []func(answer)
	lose := func(when string) {
		for _, version := range []string{"3", "4.2"} {
			for _, c := range []change{remove, mkdir, truncate} {
				tr := newTrial(t, s, version, fmt.Sprint(len(trials)), c, nothing)
				must.Equal(t, "the call was answered", tr.wasAnswered(), true)
				trials = append(trials, tr)
				checks = append(checks, tr.meddle(fmt.Sprint(c.name, " in ", version, when)))
			}
		}
	}
	lose(", before the kill")
	kill(t, s)
	lose(", with no kill")
	t.Logf("other clients made %d changes", changeAtFullSpeed(t, s))
	for i, tr := range trials {
		if i%2 == 1 && i > len(trials)/2 {
			kill(t, s) // what the changes have left on the disk must do as well
		}
		checks[i](tr.repeat("127.0.0.9"))
	}
}

// changeAtFullSpeed makes many more changes than the server keeps answers for.
func changeAtFullSpeed(t *testing.T, s *rig.Server) int64 {
	const clients, atLeast = 40, 40_000
	var made atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for i := range clients {
		c, root := rig.Connect(t, s.Addr(), "/")
		c = inVersion(t, c, []string{"3", "4.2"}[i%2])
		group.Go(func() (err error) {
			from, to := fmt.Sprint("a", i), fmt.Sprint("b", i)
			_, err = c.Create(root, from, mode(0o644), true)
			for ; err == nil && (made.Add(1) < atLeast || time.Since(began) < *flood); from, to = to, from {
				err = c.Rename(root, from, root, to)
			}
			return err
		})
	}
	must.OK(t, group.Wait())
	return made.Load()
}

func TestAChangeRunsOnceOnAFullDisk(t *testing.T) {
	rig.Need(t, "mkfs.ext4", "mkfs.xfs")
	rig.InNamespace(t, func(t *testing.T) {
		for kind, size := range map[string]string{"ext4": "32M", "xfs": "300M"} {
			image, dir := t.TempDir()+"/image", rig.MountPoint(t)
			rig.Run(t, "truncate", "-s", size, image)
			rig.Run(t, "mkfs."+kind, "-q", image)
			rig.Run(t, "mount", "-o", "loop", image, dir)
			s := serve(t, dir)
			for _, version := range []string{"3", "4.2"} {
				for i, restart := range []func(*testing.T, *rig.Server){stop, kill, failAStart} {
					tr := newTrial(t, s, version, fmt.Sprint(version, "-", i), remove, func() { fill(t, dir) })
					tr.wasAnswered()
					fill(t, dir)
					restart(t, s)
					must.OK(t, os.Truncate(dir+"/filler", 0))
					check := tr.meddle(kind + " in version " + version)
					must.Equal(t, "the second client has made the name again", tr.has("old"), true)
					check(tr.repeat("127.0.0.1"))
				}
			}
		}
	})
}

func TestAServerWithNoRoomForReceiptsLetsRoomBeMade(t *testing.T) {
	rig.InNamespace(t, func(t *testing.T) {
		dir := rig.MountPoint(t)
		must.OK(t, unix.Mount("none", dir, "tmpfs", 0, "size=8m,nr_inodes=64"))
		s := serve(t, dir)
		must.OK(t, s.Stop())
		must.OK(t, os.RemoveAll(dir+"/.nestfs/receipts")) // as a release without them left it
		fill(t, dir)
		for i := 0; os.WriteFile(fmt.Sprint(dir, "/", i), nil, 0o644) == nil; {
			i++
		}
		must.OK(t, s.Start())
		c, root := rig.Connect(t, s.Addr(), "/")
		must.OK(t, c.Remove(root, "filler"))
		must.Contains(t, s.Output(), "cannot store receipts")
		rig.Eventually(t, time.Minute, func() error {
			must.OK(t, c.SetAttr(root, mode(0o777)))
			_, err := os.Stat(dir + "/.nestfs/receipts")
			return err
		})
	})
}

// fill takes a disk's last blocks.
func fill(t *testing.T, dir string) {
	f := must.Get(os.OpenFile(dir+"/filler", os.O_WRONLY|os.O_CREATE, 0o644))(t)
	defer f.Close()
	for step := int64(1 << 30); step >= 1<<10; {
		if unix.Fallocate(int(f.Fd()), 0, must.Get(f.Stat())(t).Size(), step) != nil {
			step /= 2
		}
	}
}
