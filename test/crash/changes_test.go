//go:build linux

package crash

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

const (
	// user is not root, for whom the server has less to do.
	user = 1000
	// patience is longer than any test holds a call back.
	patience = 10 * time.Minute
)

// A scene is a directory with the files old and other, and the directory sub.
type scene struct {
	t             *testing.T
	path          string // on the server's disk
	dir, old, sub nfsclient.Handle
}

func newScene(n *node, name string) scene {
	t := n.t
	s := scene{t: t, path: filepath.Join(n.server.Dir, name)}
	s.dir = must.Get(n.Mkdir(n.root, name, mode(0o777)))(t)
	s.old = rig.Put(t, n.Client, s.dir, "old", "first")
	rig.Put(t, n.Client, s.dir, "other", "other")
	s.sub = must.Get(n.Mkdir(s.dir, "sub", mode(0o777)))(t)
	return s
}

func mode(bits uint32) nfsclient.Settings { return nfsclient.Settings{Mode: &bits} }

func (s scene) has(name string) bool {
	_, err := os.Lstat(filepath.Join(s.path, name))
	return err == nil
}

func (s scene) statOld() fs.FileInfo { return must.Get(os.Lstat(s.path + "/old"))(s.t) }

func (s scene) xattr(name string) string {
	value := make([]byte, 16)
	n, _ := unix.Lgetxattr(filepath.Join(s.path, name), "user.a", value)
	return string(value[:max(n, 0)])
}

// describe tells of all that a change could alter.
func (s scene) describe() string {
	var b strings.Builder
	must.OK(s.t, filepath.Walk(s.path, func(path string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(path, s.path)
		if err != nil || filepath.Base(name) == ".nestfs-staging" {
			return err
		}
		fmt.Fprint(&b, name, " ", info.Mode(), " ", info.Sys().(*syscall.Stat_t).Ino, " ", s.xattr(name))
		if info.Mode().IsRegular() {
			fmt.Fprintf(&b, " %q", must.Get(os.ReadFile(path))(s.t))
		}
		b.WriteString("\n")
		return nil
	}))
	return b.String()
}

// A change is what one client does, and what a second then does to the same name.
type change struct {
	name     string
	do       func(*nfsclient.Client, scene) (nfsclient.Handle, error)
	happened func(scene) bool
	follow   func(*nfsclient.Client, scene)
	only42   bool
}

func making(name string, do func(*nfsclient.Client, scene) (nfsclient.Handle, error)) change {
	return change{name: name, do: do,
		happened: func(s scene) bool { return s.has("new") },
		follow: func(c *nfsclient.Client, s scene) {
			if c.Remove(s.dir, "new") != nil {
				must.OK(s.t, c.Rmdir(s.dir, "new"))
			}
			rig.Put(s.t, c, s.dir, "new", "second")
		},
	}
}

func removing(name, victim string, do func(*nfsclient.Client, scene) error) change {
	return change{name: name,
		do:       func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) { return "", do(c, s) },
		happened: func(s scene) bool { return !s.has(victim) },
		follow: func(c *nfsclient.Client, s scene) {
			if victim == "sub" {
				must.Get(c.Mkdir(s.dir, victim, mode(0o700)))(s.t)
			} else {
				rig.Put(s.t, c, s.dir, victim, "second")
			}
		},
	}
}

func truncating(name string, do func(*nfsclient.Client, scene) (nfsclient.Handle, error)) change {
	return change{name: name, do: do,
		happened: func(s scene) bool { return s.statOld().Size() == 0 },
		follow:   func(c *nfsclient.Client, s scene) { must.Get(c.Write(s.old, []byte("second"), 0, true))(s.t) },
	}
}

var (
	remove = removing("remove", "old", func(c *nfsclient.Client, s scene) error { return c.Remove(s.dir, "old") })
	mkdir  = making("mkdir", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return c.Mkdir(s.dir, "new", mode(0o777))
	})
	truncate = truncating("truncate", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return "", c.SetAttr(s.old, nfsclient.Settings{Size: new(uint64(0)), Mode: new(uint32(0o666))})
	})
)

var changes = []change{
	remove, mkdir, truncate,
	making("create", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return c.Create(s.dir, "new", mode(0o644), true)
	}),
	making("create exclusively", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return c.CreateExclusive(s.dir, "new", 7)
	}),
	making("create or truncate a new file", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return c.Create(s.dir, "new", nfsclient.Settings{Size: new(uint64(0))}, false)
	}),
	making("symlink", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return c.Symlink(s.dir, "new", "old")
	}),
	making("mknod", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return c.Mknod(s.dir, "new", gonfs.FileTypeFIFO, 0, 0, mode(0o644))
	}),
	making("link", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return "", c.Link(s.old, s.dir, "new")
	}),
	removing("rmdir", "sub", func(c *nfsclient.Client, s scene) error { return c.Rmdir(s.dir, "sub") }),
	removing("rename onto a file", "old", func(c *nfsclient.Client, s scene) error {
		return c.Rename(s.dir, "old", s.dir, "other")
	}),
	removing("rename to another directory", "old", func(c *nfsclient.Client, s scene) error {
		return c.Rename(s.dir, "old", s.sub, "new")
	}),
	truncating("create or truncate an old file", func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
		return c.Create(s.dir, "old", nfsclient.Settings{Size: new(uint64(0))}, false)
	}),
	{name: "chmod",
		do: func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
			return "", c.SetAttr(s.old, mode(0o600))
		},
		happened: func(s scene) bool { return s.statOld().Mode() == 0o600 },
		follow:   func(c *nfsclient.Client, s scene) { must.OK(s.t, c.SetAttr(s.old, mode(0o640))) },
	},
	{name: "setxattr", only42: true,
		do: func(c *nfsclient.Client, s scene) (nfsclient.Handle, error) {
			return "", c.SetXattr(s.old, "a", []byte("first"))
		},
		happened: func(s scene) bool { return s.xattr("old") == "first" },
		follow:   func(c *nfsclient.Client, s scene) { must.OK(s.t, c.SetXattr(s.old, "a", []byte("second"))) },
	},
}

// A trial is one change whose reply is lost.
type trial struct {
	scene
	change
	lostCall
}

// newTrial calls ready just before it sends the call.
func newTrial(t *testing.T, s *rig.Server, version, name string, c change, ready func()) trial {
	n := newNode(t, s, version)
	sc := newScene(n, name)
	ready()
	return trial{sc, c, n.send(func(client *nfsclient.Client) (nfsclient.Handle, error) { return c.do(client, sc) })}
}

// meddle lets a second client use the name again, if the change has happened. It
// returns a check of the answer to the repeated call, and of what that leaves.
func (tr trial) meddle(when string) (check func(answer)) {
	t := tr.t
	defer func() {
		if t.Failed() {
			t.Log("that was", when)
		}
	}()
	if !tr.happened(tr.scene) {
		return func(a answer) {
			must.Equal(t, when+": the error of a call that had not run", a.err, nil)
			must.Equal(t, when+": it has now", tr.happened(tr.scene), true)
		}
	}
	second := newNode(t, tr.server, tr.version)
	defer second.Close()
	first, _, err := second.Lookup(tr.dir, "new")
	if err != nil {
		first = tr.old
	}
	tr.follow(second.Client, tr.scene)
	left := tr.describe()
	return func(a answer) {
		must.Equal(t, when+": the files", tr.describe(), left)
		must.Equal(t, when+": the error", a.err, nil)
		must.Equal(t, when+": the handle is that of the first file", a.handle == "" || a.handle == first, true)
	}
}
