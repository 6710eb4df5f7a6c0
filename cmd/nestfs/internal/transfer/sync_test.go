//go:build linux

package transfer_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

var plainly, deleting = transfer.SyncOptions{}, transfer.SyncOptions{Delete: true}

// trySync returns a sync's changes, sorted and with commas between them, and how many bytes it read.
func trySync(t *testing.T, from, to string, o transfer.SyncOptions) (changes string, read int64, _ error) {
	c := sides.Copy{Job: transfer.Job{InFlight: transfer.DefaultInFlight, Warn: func(string) {}}}
	source, fromErr := sides.Parse(from)
	target, toErr := sides.Parse(to)
	must.OK(t, fromErr, toErr)
	plan, err := c.Sync(t.Context(), source, target, o)
	if err != nil {
		return "", 0, err
	}
	var lines []string
	for action, e := range plan.Changes {
		lines = append(lines, fmt.Sprint(action, " ", e.Path))
	}
	slices.Sort(lines)
	return strings.Join(lines, ", "), c.Job.Bytes.Load(), nil
}

func synced(t *testing.T, from, to string, o transfer.SyncOptions) (changes string) {
	t.Helper()
	changes, _, err := trySync(t, from, to, o)
	must.OK(t, err)
	return changes
}

func syncRefuses(t *testing.T, want, from, to string, o transfer.SyncOptions) {
	t.Helper()
	must.Contains(t, fmt.Sprint(must.ErrOf2(trySync(t, from, to, o))), want)
}

func excluding(t *testing.T, patterns ...string) transfer.SyncOptions {
	o := deleting
	for _, text := range patterns {
		o.Exclude = append(o.Exclude, must.Get(transfer.ParsePattern(text))(t))
	}
	return o
}

// A route has two empty directories, and their names as sides.
type route struct {
	fromDir, toDir, from, to string
	servers                  []*copytest.Server
}

// showEdits has the servers show what was changed in the directories since a sync.
func (r route) showEdits() {
	for _, s := range r.servers {
		s.Restart()
	}
}

// onEachRoute runs a test into a server, out of one, and between two.
func onEachRoute(t *testing.T, o copytest.Options, test func(*testing.T, route)) {
	for _, name := range []string{"in", "out", "across"} {
		t.Run(name, func(t *testing.T) {
			var r route
			side := func(isRemote bool) (dir, name string) {
				if !isRemote {
					dir = t.TempDir()
					return dir, dir
				}
				s := copytest.Serve(t, o)
				r.servers = append(r.servers, s)
				must.OK(t, os.Mkdir(s.Dir+"/top", 0o755))
				return s.Dir + "/top", s.URL("top")
			}
			r.fromDir, r.from = side(name != "in")
			r.toDir, r.to = side(name != "out")
			test(t, r)
		})
	}
}

func TestASecondSyncChangesNothing(t *testing.T) {
	for _, o := range []copytest.Options{{}, {NoNFS4: true}} {
		s, tree, out := copytest.Serve(t, o), copytest.OddTree(t), t.TempDir()
		for _, hop := range [][3]string{
			{tree, s.URL("first"), s.Dir + "/first"}, {s.URL("first"), s.URL("second"), s.Dir + "/second"},
			{s.URL("second"), out + "/third", out + "/third"},
		} {
			synced(t, hop[0], hop[1], plainly)
			copytest.SameTree(t, hop[2], tree)
			must.Equal(t, "the second sync", synced(t, hop[0], hop[1], deleting), "")
		}
	}
}

func TestOnlyWhatDiffersIsSent(t *testing.T) {
	onEachRoute(t, copytest.Options{}, func(t *testing.T, r route) {
		copytest.Write(t, r.fromDir, "same", "d/size", "d/older", "d/gone", "kind", "gone/below/f")
		must.OK(t, os.Symlink("aa", r.fromDir+"/link"))
		then := time.Unix(1e9, 0)
		copytest.SetTimes(t, r.fromDir, then)
		synced(t, r.from, r.to, plainly)

		at := r.fromDir + "/"
		must.OK(t, os.WriteFile(at+"d/size", nil, 0o644), os.Remove(at+"d/gone"), os.RemoveAll(at+"gone"),
			os.Remove(at+"link"), os.Symlink("bb", at+"link"), os.Remove(at+"kind"), os.Symlink("same", at+"kind"))
		copytest.SetTimes(t, r.fromDir, then)
		copytest.SetTime(t, at+"d/older", then.Add(-time.Second))
		r.showEdits()
		must.Equal(t, "changes", synced(t, r.from, r.to, plainly), "send d/older, send d/size, send kind, send link")
		copytest.HasNames(t, r.toDir+"/d", "gone", "older", "size")
		must.Equal(t, "changes", synced(t, r.from, r.to, deleting),
			"delete d/gone, delete gone, delete gone/below, delete gone/below/f")
		copytest.SameContents(t, r.toDir, r.fromDir)
	})
}

func TestAChangeOfAttributesOrNamesSendsNoData(t *testing.T) {
	onEachRoute(t, copytest.Options{}, func(t *testing.T, r route) {
		at := r.fromDir + "/"
		copytest.Write(t, at, "mode", "owner", "set", "unset", "linked", "d/f")
		if err := unix.Setxattr(at+"unset", "user.a", []byte("old"), 0); err != nil {
			must.Skip(t, "the disk of temporary files has no extended attributes: %v", err)
		}
		synced(t, r.from, r.to, plainly)
		must.OK(t, os.Chmod(at+"mode", 0o400), os.Chmod(at+"d", 0o700), os.Link(at+"linked", at+"earlier"),
			unix.Setxattr(at+"set", "user.a", []byte("new"), 0), unix.Removexattr(at+"unset", "user.a"))
		want := "create earlier, update d, update mode, update set, update unset"
		if os.Geteuid() == 0 {
			must.OK(t, os.Chown(at+"owner", 7, 8))
			want = strings.Replace(want, "mode", "mode, update owner", 1)
		}
		r.showEdits()
		changes, read, err := trySync(t, r.from, r.to, plainly)
		must.OK(t, err)
		must.Equal(t, "changes", changes, want)
		must.Equal(t, "bytes read", read, 0)
		copytest.SameContents(t, r.toDir, r.fromDir)
		value := make([]byte, 3)
		must.OK(t, must.ErrOf(unix.Getxattr(r.toDir+"/set", "user.a", value)))
		must.Equal(t, "the attribute", string(value), "new")
		must.Is(t, "the other", must.ErrOf(unix.Getxattr(r.toDir+"/unset", "user.a", nil)), unix.ENODATA)
		must.Equal(t, "the next sync", synced(t, r.from, r.to, plainly), "")
	})
}

func TestComparingMakesNoCallForEachFile(t *testing.T) {
	s, tree := copytest.Serve(t, copytest.Options{NoNFS4: true}), t.TempDir()
	for i := range 200 {
		copytest.Write(t, tree, fmt.Sprint(i%2, "/", i))
	}
	synced(t, tree, s.URL(""), plainly)
	calls := make(chan gonfs.NFSProcedure, 1000)
	url := s.Relay(func(procedure gonfs.NFSProcedure, forward func() []byte) []byte {
		calls <- procedure
		return forward()
	})
	must.Equal(t, "changes", synced(t, tree, url, deleting)+synced(t, url, tree, deleting), "")
	if len(calls) > 60 {
		t.Errorf("two syncs made %d calls", len(calls))
	}
}

func TestADateThatVersion3LacksIsSentOnce(t *testing.T) {
	s, tree := copytest.Serve(t, copytest.Options{NoNFS4: true}), copytest.DatedTree(t, 1960, 2110)
	copytest.AwaitNextTick(t)
	synced(t, tree, s.URL(""), plainly)
	must.Equal(t, "the second sync", synced(t, tree, s.URL(""), plainly), "")
	copytest.SetTime(t, tree+"/1960/f", copytest.InYear(1961))
	must.Equal(t, "after a change", synced(t, tree, s.URL(""), plainly), "send 1960/f")
}

func TestADryRunNamesTheChangesAndMakesNone(t *testing.T) {
	onEachRoute(t, copytest.Options{}, func(t *testing.T, r route) {
		copytest.Write(t, r.fromDir, "new/f", "kind")
		copytest.Write(t, r.toDir, "old", "kind/f")
		check := copytest.Unchanged(t, r.toDir)
		dry := transfer.SyncOptions{Delete: true, DryRun: true}
		foretold := synced(t, r.from, r.to, dry)
		synced(t, r.from, r.to+"/missing", dry)
		check()
		must.Equal(t, "changes", foretold,
			"create new, delete kind, delete kind/f, delete old, send kind, send new/f")
		must.Equal(t, "changes", synced(t, r.from, r.to, deleting), foretold)
	})
}

func TestWhatIsExcludedIsNeitherSentNorDeleted(t *testing.T) {
	onEachRoute(t, copytest.Options{}, func(t *testing.T, r route) {
		copytest.Write(t, r.fromDir, "a.log", "d/.git/config", "d/f", "cache")
		copytest.Write(t, r.toDir, "b.log", "old/below/c.log", "old/f", "cache/f")
		o := excluding(t, "*.log", ".git", "cache/")
		must.Equal(t, "changes", synced(t, r.from, r.to, o), "create d, delete old/f, send d/f")
		copytest.HasNames(t, r.toDir, "b.log", "cache", "d", "old")
		must.Equal(t, "the second sync", synced(t, r.from, r.to, o), "")

		copytest.Write(t, r.fromDir, "old")
		r.showEdits()
		defer copytest.Unchanged(t, r.toDir)()
		syncRefuses(t, "holds names that are excluded", r.from, r.to, o)
	})
}

func TestADirectoryAndAFileSwapOnlyWithDelete(t *testing.T) {
	onEachRoute(t, copytest.Options{}, func(t *testing.T, r route) {
		copytest.Write(t, r.fromDir, "a", "b/f", "link/f")
		copytest.Write(t, r.toDir, "a/f", "b", "real/precious")
		must.OK(t, os.Symlink("real", r.toDir+"/link"))
		check := copytest.Unchanged(t, r.toDir)
		syncRefuses(t, "pass --delete", r.from, r.to, plainly)
		check()
		synced(t, r.from, r.to, excluding(t, "real"))
		copytest.HasNames(t, r.toDir+"/real", "precious")
		copytest.HasNames(t, r.toDir+"/link", "f")
		copytest.HasContent(t, r.toDir+"/a", []byte("a"))
	})
}

func TestNothingIsDeletedUnlessAllOfTheSourceWasRead(t *testing.T) {
	const ioError = 5
	for _, failing := range []gonfs.NFSProcedure{gonfs.NFSProcedureReadDirPlus, gonfs.NFSProcedureRead} {
		for _, surplus := range []string{"precious", "a/precious"} {
			s, out := copytest.Serve(t, copytest.Options{NoNFS4: true}), t.TempDir()
			copytest.Write(t, s.Dir, "a", "d/f")
			copytest.Write(t, out, surplus)
			url := s.Relay(copytest.AtCall(t, failing, 2, func(func() []byte) []byte {
				return copytest.Words(ioError, 0)
			}))
			syncRefuses(t, "input/output error", url, out, deleting)
			copytest.HasContent(t, out+"/"+surplus, []byte(surplus))
		}
	}
}

func TestTheWayToAnExportIsNotTakenForAnEmptyDirectory(t *testing.T) {
	for _, noNFS4 := range []bool{false, true} {
		s, out := copytest.Serve(t, copytest.Options{Path: "/export/pv", NoNFS4: noNFS4}), t.TempDir()
		copytest.Write(t, s.Dir, "f")
		synced(t, s.URL("export/pv"), out, deleting)
		for _, above := range []string{"", "export", "export/typo"} {
			syncRefuses(t, "exports no such path", s.URL(above), out, deleting)
		}
		copytest.HasNames(t, out, "f")
	}
}

func TestAVolumeThatIsNearlyFullTakesASync(t *testing.T) {
	s, tree := copytest.Serve(t, copytest.Options{Size: 25 << 20}), t.TempDir()
	copytest.Write(t, tree, "d/a", "d/b")
	must.OK(t, os.WriteFile(tree+"/d/large", copytest.Mebibytes(24, "l"), 0o644))
	synced(t, tree, s.URL(""), plainly)
	must.OK(t, os.WriteFile(tree+"/d/a", []byte("other"), 0o644), os.WriteFile(tree+"/d/b", nil, 0o644))
	must.Equal(t, "changes", synced(t, tree, s.URL(""), plainly), "send d/a, send d/b")

	must.OK(t, os.Rename(tree+"/d/large", tree+"/d/renamed"))
	syncRefuses(t, "delete files with nestfs du and rm", tree, s.URL(""), plainly)
	copytest.HasNames(t, s.Dir+"/d", "a", "b", "large")
	must.Equal(t, "changes", synced(t, tree, s.URL(""), deleting), "delete d/large, send d/renamed")
	copytest.SameTree(t, s.Dir+"/d", tree+"/d")
}

func TestSidesThatOverlapAreRefused(t *testing.T) {
	above := t.TempDir()
	copytest.Write(t, above, "served/d/sub/f", "served/d/g")
	s := copytest.Serve(t, copytest.Options{Dir: above + "/served"})
	alias := "nfs://localhost:" + s.Port + "/"
	defer copytest.Unchanged(t, s.Dir+"/d")()
	for _, c := range [][2]string{
		{s.URL("d"), s.URL("d")}, {s.URL("d"), s.URL("d/sub")}, {s.URL("d"), alias + "d"},
		{s.URL("d"), alias + "d/sub"}, {s.URL("d"), s.Dir + "/d/sub"}, {s.Dir + "/d", s.URL("d/sub")},
		{above, s.URL("d/sub")},
	} {
		for _, o := range []transfer.SyncOptions{deleting, {Delete: true, DryRun: true}} {
			syncRefuses(t, "lies within it", c[0], c[1], o)
			syncRefuses(t, "lies within it", c[1], c[0], o)
		}
	}
	syncRefuses(t, "lies within it", s.URL("d"), alias+"d/new", plainly)
	must.Equal(t, "beside it", synced(t, s.URL("d/sub"), alias+"beside", plainly), "create ., send f")
}

func TestASingleFileIsSynced(t *testing.T) {
	onEachRoute(t, copytest.Options{}, func(t *testing.T, r route) {
		copytest.Write(t, r.fromDir, "f")
		copytest.Write(t, r.toDir, "other", "d/f/below")
		for to, want := range map[string]string{"": "send f", "/renamed": "send renamed"} {
			must.Equal(t, "changes", synced(t, r.from+"/f", r.to+to, deleting), want)
			must.Equal(t, "the second sync", synced(t, r.from+"/f", r.to+to, deleting), "")
		}
		copytest.HasNames(t, r.toDir, "d", "f", "other", "renamed")
		defer copytest.Unchanged(t, r.toDir)()
		syncRefuses(t, "a directory is in the way", r.from+"/f", r.to+"/d", deleting)
		syncRefuses(t, "a file is in the way", r.from, r.to+"/other", deleting)
		syncRefuses(t, "no such file", r.from+"/missing", r.to, deleting)
		syncRefuses(t, "no such directory", r.from+"/f", r.to+"/missing/", deleting)
	})
}

func TestAnUpdateDoesNotHideAChangeInTheDestination(t *testing.T) {
	s, tree := copytest.Serve(t, copytest.Options{NoNFS4: true}), t.TempDir()
	copytest.Write(t, tree, "f")
	copytest.SetTimes(t, tree, time.Unix(1e9, 0))
	synced(t, tree, s.URL(""), plainly)
	must.OK(t, os.Chmod(tree+"/f", 0o600))
	url := s.Relay(copytest.AtCall(t, gonfs.NFSProcedureReadDirPlus, 1, func(forward func() []byte) []byte {
		results := forward()
		if err := overwrite(s.Dir+"/f", 0, []byte("x")); err != nil {
			t.Error(err)
		}
		return results
	}))
	syncRefuses(t, "has just changed in the destination", tree, url, plainly)
	s.Restart()
	must.Equal(t, "the next sync", synced(t, tree, s.URL(""), plainly), "send f")
}
