//go:build linux

package fuse

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// refused checks that the command fails without mounting, and says every part.
func refused(t *testing.T, f *rig.FUSE, parts ...string) {
	t.Helper()
	if err := f.Start(); err == nil {
		f.Kill()
		t.Fatalf("%s was mounted on %s", f.Source, f.Dir)
	}
	rig.Refused(t, parts...)(f.Output(), f.Wait())
	must.Equal(t, "lines in "+f.Output(), strings.Count(strings.TrimSpace(f.Output()), "\n") < 3, true)
	must.Equal(t, "what is mounted", mountAt(t, f.Dir), nil)
}

func TestMistakesAreExplained(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s, old, gone := serve(t), serve(t, "--nfs4=false"), serve(t)
		gone.Kill()
		write(t, s.Dir+"/file", "")
		config := rig.Dir(t) + "/config"
		write(t, config, `{current-context: c, contexts: [{name: c, context: {cluster: c}}],
			clusters: [{name: c, cluster: {server: "http://`+gone.Addr()+`"}}]}`)
		t.Setenv("KUBECONFIG", config)
		dir := rig.MountPoint(t)
		for name, c := range map[string]struct{ source, dir, says string }{
			"a local source":               {s.Dir, dir, "nfs://"},
			"a URL with no host":           {"nfs:///", dir, "nfs://"},
			"a missing path":               {s.URL("/typo"), dir, "typo"},
			"a source that is a file":      {s.URL("/file"), dir, "not a directory"},
			"no server":                    {gone.URL("/"), dir, gone.Addr()},
			"a server with version 4 off":  {old.URL("/"), dir, "version 4"},
			"a claim and no cluster":       {"data:", dir, gone.Addr()},
			"a missing mount point":        {s.URL("/"), dir + "/typo", dir + "/typo"},
			"a mount point that is a file": {s.URL("/"), config, "not a directory"},
			"the arguments swapped":        {dir, s.URL("/"), "nfs://"},
		} {
			t.Run(name, func(t *testing.T) { refused(t, &rig.FUSE{Source: c.source, Dir: c.dir}, c.says) })
		}
		t.Run("no FUSE", func(t *testing.T) {
			const hideDevices = `mount -t tmpfs none /dev; exec "$0" "$@"`
			noDevices := []string{"unshare", "-m", "sh", "-ec", hideDevices, rig.Binary(t)}
			refused(t, &rig.FUSE{Command: noDevices, Source: s.URL("/"), Dir: dir}, "/dev/fuse")
		})
	})
}

func TestADirectoryOfAnExportIsMounted(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		rig.Sh(t, s.Dir, "mkdir -p a/b; echo text >a/b/f")
		mnt := rig.MountFUSE(t, &rig.FUSE{Source: s.URL("/a/b")})
		must.Equal(t, "the mount", rig.Sh(t, mnt.Dir, "ls -A; cat f"), "f\ntext")
		must.Contains(t, mnt.Output(), mnt.Dir)
		must.Contains(t, mountAt(t, mnt.Dir).Options, "rw", "nosuid", "nodev")
	})
}

// That is what "nestfs serve ." and the command that it prints lead to. The server must not wait for its own client.
func TestTheMountPointMayBeInTheServedDirectory(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		rig.Sh(t, s.Dir, "mkdir mnt; echo text >f")
		mnt := rig.MountFUSE(t, &rig.FUSE{Source: s.URL("/"), Dir: s.Dir + "/mnt"})
		t.Cleanup(func() { _ = unix.Unmount(mnt.Dir, unix.MNT_DETACH) }) // it fails unless the test has
		for range 2 {
			// Ls fails for mnt itself, since a server serves no mount inside a volume.
			must.Equal(t, "the files", rig.Sh(t, mnt.Dir, `echo more >g; cat f g
				timeout -s KILL 20 ls -l >/dev/null || test $? = 1; rm g`), "text\nmore")
			s.Crash(t)
			time.Sleep(1100 * time.Millisecond) // until the mount's own attributes are no longer cached
		}
		must.OK(t, mnt.Stop())
	})
}

func TestReadOnly(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s, strict := serve(t), serve(t, "--read-only")
		write(t, s.Dir+"/f", "text")
		write(t, strict.Dir+"/f", "text")
		for name, mnt := range map[string]string{"mount": s.mount("--read-only").Dir, "server": strict.mount().Dir} {
			t.Run(name, func(t *testing.T) {
				f := mnt + "/f"
				for change, err := range map[string]error{
					"write": os.WriteFile(f, nil, 0), "create": os.WriteFile(mnt+"/g", nil, 0o644),
					"mkdir": os.Mkdir(mnt+"/d", 0o755), "remove": unix.Unlink(f), "rename": os.Rename(f, mnt+"/g"),
					"chmod": os.Chmod(f, 0), "setxattr": unix.Setxattr(f, "user.a", nil, 0),
				} {
					must.Is(t, change, err, unix.EROFS)
				}
				must.Equal(t, "the file, under a shared lock", rig.Sh(t, mnt, "flock -s f cat f"), "text")
			})
		}
	})
}

func TestAnInterruptSendsWhatIsUnwrittenAndUnmounts(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		// Under nohup the command would inherit an ignored SIGHUP. One that we catch is reset for it.
		_, stopCatching := signal.NotifyContext(t.Context(), unix.SIGHUP)
		defer stopCatching()
		for _, signal := range []unix.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP} {
			t.Run(signal.String(), func(t *testing.T) {
				s := serve(t)
				mnt, text := s.mount(), strings.Repeat("unsent", 500_000)
				write(t, mnt.Dir+"/mapped", "old")
				f, mapped := puppet.Open(t, mnt.Dir+"/f"), puppet.Open(t, mnt.Dir+"/mapped")
				puppet.Open(t, mnt.Dir+"/removed")
				must.OK(t, os.Remove(mnt.Dir+"/removed"), f.Lock(puppet.POSIX), f.Write(text))
				must.OK(t, mapped.Map(), mapped.Store("new"))
				queued := puppet.Open(t, mnt.Dir+"/f")
				waiter := queued.Block(func() error { return queued.Await(puppet.POSIX) })

				must.OK(t, mnt.Signal(signal), mnt.Wait())
				must.Equal(t, "what is mounted", mountAt(t, mnt.Dir), nil)
				must.Equal(t, "the file is whole", read(t, s.Dir+"/f") == text, true)
				must.Equal(t, "the file that was mapped", read(t, s.Dir+"/mapped"), "new")
				must.Equal(t, "a later write failed", f.Write("late") != nil, true)
				must.Equal(t, "the wait failed", must.Receive(t, "the waiter", waiter) != nil, true)

				t.Log("it leaves no lock and no removed file")
				next := s.mount().Dir
				must.OK(t, puppet.Open(t, next+"/f").Lock(puppet.POSIX))
				must.Equal(t, "the files", names(t, next), "f mapped")
			})
		}
	})
}

func TestEveryWriteThatSucceedsDuringAnInterruptIsKept(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		mnt := s.mount()
		f, written := puppet.Open(t, mnt.Dir+"/f"), ""
		writer := must.Background(func() error {
			for i := 0; ; i++ {
				line := fmt.Sprintln(i)
				if err := f.Write(line); err != nil {
					return err
				}
				written += line
			}
		})
		time.Sleep(100 * time.Millisecond)
		must.OK(t, mnt.Stop())
		t.Log("the writer got:", must.Receive(t, "the writer", writer))
		if kept := read(t, s.Dir+"/f"); !strings.HasPrefix(kept, written) {
			t.Fatalf("%d bytes were written, and the server has %d", len(written), len(kept))
		}
	})
}

func TestAnInterruptWaitsForTheServerUntilThereIsASecond(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		for absence, leave := range absences {
			interrupted := func(t *testing.T) (s server, mnt *rig.FUSE, restore func()) {
				s = serve(t)
				mnt = s.mount()
				f := puppet.Open(t, mnt.Dir+"/precious")
				must.OK(t, f.Write("unsent"))
				restore = leave(s)
				must.OK(t, mnt.Signal(unix.SIGINT))
				select {
				case <-mnt.Exited():
					t.Fatalf("it did not wait: %v", mnt.Wait())
				case <-time.After(300 * time.Millisecond):
				}
				return s, mnt, restore
			}
			t.Run(absence+"/the server returns", func(t *testing.T) {
				s, mnt, restore := interrupted(t)
				restore()
				must.OK(t, mnt.Wait())
				must.Equal(t, "the file", read(t, s.Dir+"/precious"), "unsent")
			})
			t.Run(absence+"/a second interrupt", func(t *testing.T) {
				_, mnt, _ := interrupted(t)
				must.OK(t, mnt.Signal(unix.SIGINT))
				ended := mnt.Wait()
				rig.Refused(t, "lost")(mnt.Output(), ended)
				must.Equal(t, "what is mounted", mountAt(t, mnt.Dir), nil)
			})
		}
	})
}

func TestTheCommandEndsWhenAnotherUnmounts(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		for _, command := range []string{"umount", "fusermount3 -u"} {
			mnt := s.mount()
			rig.Sh(t, "/", fmt.Sprintf("echo text >%s/f; %s %[1]s", mnt.Dir, command))
			must.OK(t, mnt.Wait())
		}

		t.Log("after a lazy unmount, it serves the files that are open")
		mnt := s.mount()
		f := puppet.Open(t, mnt.Dir+"/f")
		must.OK(t, unix.Unmount(mnt.Dir, unix.MNT_DETACH), f.Write("later"), f.Close(), mnt.Wait())
		must.Equal(t, "the file", read(t, s.Dir+"/f"), "later")
	})
}

// Calls would hang if any other process had the mount's descriptor of /dev/fuse.
func TestProgramsGetAnErrorWhenTheCommandIsKilled(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		mnt := s.mount()
		f := puppet.Open(t, mnt.Dir+"/f")
		mnt.Kill()
		must.Is(t, "a write", f.Write("text"), unix.ENOTCONN)

		t.Log("the next command says how to clear the directory")
		again := &rig.FUSE{Source: s.URL("/"), Dir: mnt.Dir}
		ended := again.Start()
		rig.Refused(t, "fusermount3 -u")(again.Output(), ended)
	})
}
