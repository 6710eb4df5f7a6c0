//go:build linux

package capture

import (
	"context"
	"log/slog"
	"math"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/clock"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/descriptors"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/gate"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/tree"
	"github.com/nestfs/nestfs/nfsserver/internal/wait"
	"github.com/nestfs/nestfs/test/must"
)

// newOrigin returns a tree that holds the file f, with that file and the root open.
func newOrigin(t *testing.T) (o *Origin, root, f *descriptors.File) {
	dir, c := t.TempDir(), &clock.Clock{Now: time.Now}
	must.OK(t, os.WriteFile(dir+"/f", []byte("old"), 0o600))
	traits, source, err := disk.Probe(dir, "")
	must.OK(t, err)
	tr := must.Get(tree.New(tree.Config{
		Dir: dir, Source: source, Traits: traits, Log: slog.Default(), FailureLog: &rate.Sometimes{}, Clock: c,
		Descriptors: descriptors.New(c, &disk.SlowCalls{Getdents: unix.Getdents}), WalkTurns: make(chan struct{}, 1),
	}))(t)
	root = must.Get(tr.Open(inode.Root, wait.Patience{}))(t)
	f = must.Get(tr.Open(must.Get(tr.Child(root, "f"))(t).Ref, wait.Patience{}))(t)
	t.Cleanup(func() {
		tr.Walker.Stop()
		root.Release()
		f.Release()
		tr.Files.CloseAll()
	})
	return &Origin{Tree: tr, Gate: &gate.Gate{}}, root, f
}

func TestWhatIsSavedFirstReachesTheCopy(t *testing.T) {
	for name, change := range map[string]func(set Set, root, f *descriptors.File) error{
		"a write": func(set Set, _, f *descriptors.File) error {
			set.SaveData(f, disk.Span{Length: 9}, wait.Patience{})
			return os.WriteFile(disk.ProcPath(f.FD), []byte("rewritten"), 0)
		},
		"a chmod": func(set Set, _, f *descriptors.File) error {
			set.SaveAttrs(f)
			return os.Chmod(disk.ProcPath(f.FD), 0o644)
		},
		"a removal": func(set Set, root, f *descriptors.File) error {
			set.SaveName(root, "f", f.Node)
			set.SaveVictim(f, &inode.Attr{Mode: unix.S_IFREG, Nlink: 1}, wait.Patience{})
			return unix.Unlinkat(root.FD, "f", 0)
		},
		"a new name": func(set Set, root, _ *descriptors.File) error {
			set.SaveName(root, "new", nil)
			return unix.Mkdirat(root.FD, "new", 0o700)
		},
	} {
		t.Run(name, func(t *testing.T) {
			o, root, f := newOrigin(t)
			to := t.TempDir() + "/copy"
			once := sync.OnceFunc(func() { must.OK(t, change(o.Active(), root, f)) })
			must.Equal(t, "files", must.Get(o.CopyTo(t.Context(), to, func(Copied) { once() }))(t).Files, 1)
			must.Equal(t, "the data", string(must.Get(os.ReadFile(to+"/f"))(t)), "old")
			must.Equal(t, "the mode", must.Get(os.Stat(to+"/f"))(t).Mode(), 0o600)
		})
	}
}

func TestACopyStopsBeforeItFillsTheDisk(t *testing.T) {
	o, _, f := newOrigin(t)
	to := t.TempDir() + "/copy"
	_, err := o.CopyTo(t.Context(), to, func(Copied) {
		o.Active()[0].scratch.spare = math.MaxInt64
		o.Active().SaveData(f, disk.Span{Length: 1}, wait.Patience{})
	})
	must.Is(t, "the copy", err, errNoRoom)
	must.Equal(t, "captures that are left", len(o.Active()), 0)
	must.Is(t, "the scratch directory", must.ErrOf(os.Stat(to+".scratch")), os.ErrNotExist)
}

func TestACopyBeginsOnlyBetweenChanges(t *testing.T) {
	o, _, _ := newOrigin(t)
	must.OK(t, o.Gate.Enter(wait.Patience{}))
	defer o.Gate.Leave()
	soon, cancel := context.WithTimeout(t.Context(), holdFor/10)
	defer cancel()
	_, err := o.CopyTo(soon, t.TempDir()+"/copy", func(Copied) { t.Error("it began") })
	must.Is(t, "the copy", err, context.DeadlineExceeded)
}

func TestAChangeOfOneByteSavesOnePiece(t *testing.T) {
	o, _, f := newOrigin(t)
	must.OK(t, os.WriteFile(disk.ProcPath(f.FD), make([]byte, 2*copiedPiece), 0))
	save := sync.OnceFunc(func() { o.Active().SaveData(f, disk.Span{Offset: copiedPiece, Length: 1}, wait.Patience{}) })
	copied := must.Get(o.CopyTo(t.Context(), t.TempDir()+"/copy", func(Copied) { save() }))(t)
	must.Equal(t, "bytes that the copier had left", copied.Bytes, 2*copiedPiece-savedPiece)
}
