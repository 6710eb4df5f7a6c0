//go:build linux

package nfsserver

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

func (f *fixture) owned(h handle) string {
	f.t.Helper()
	a := must.Get(f.GetAttr(h))(f.t)
	return fmt.Sprintf("%d:%d %04o", a.UID, a.GID, a.FileMode)
}

func TestEachCallIsHeldToItsCaller(t *testing.T) {
	f := serve(t, &fixture{})
	f.needRealOwners()
	owner, member, other := f.As(1, 10, 11), f.As(2, 20, 10), f.As(3, 30)
	id := func(n uint32) *uint32 { return &n }
	type client = *nfsclient.Client
	read := func(c client, h handle) error { return must.ErrOf(c.Read(h, make([]byte, 1), 0)) }
	write := func(c client, h handle) error { return must.ErrOf(c.Write(h, []byte("x"), 0, false)) }
	set := func(s settings) func(client, handle) error {
		return func(c client, h handle) error { return c.SetAttr(h, s) }
	}
	for i, c := range []struct {
		rule  string
		mode  uint32
		who   client
		do    func(client, handle) error
		want  error
		after string
	}{
		{"a supplementary group counts", 0o040, member, read, nil, ""},
		{"others are kept out", 0o660, other, read, unix.EACCES, ""},
		{"the group's bits hide the others'", 0o606, member, write, unix.EACCES, ""},
		{"executing needs reading", 0o001, other, read, nil, ""},
		{"the owner writes whatever the mode", 0o000, owner, write, nil, ""},
		{"the owner truncates whatever the mode", 0o400, owner, set(settings{Size: new(uint64(1))}), nil, ""},
		{"others need the mode to truncate", 0o644, other, set(settings{Size: new(uint64(1))}), unix.EACCES, ""},
		{"only the owner changes the mode", 0o666, member, set(mode(0o777)), unix.EPERM, ""},
		{"only the owner names a time", 0o666, member, set(settings{Mtime: new(time.Unix(1, 0))}),
			unix.EPERM, ""},
		{"only root gives a file away", 0o666, owner, set(settings{UID: id(2)}), unix.EPERM, ""},
		{"the owner picks among its groups", 0o666, owner, set(settings{UID: id(1), GID: id(11)}), nil, "1:11 0666"},
		{"but no other group", 0o666, owner, set(settings{GID: id(20)}), unix.EPERM, ""},
		{"a chown clears setuid", 0o6755, f.Client, set(settings{UID: id(5)}), nil, "5:10 0755"},
		{"a write clears setuid", 0o6777, other, write, nil, "1:10 0777"},
		{"a truncation clears setuid", 0o4777, other, set(settings{Size: new(uint64(1))}), nil, "1:10 0777"},
		{"root's write does not", 0o4777, f.Client, write, nil, "1:10 4777"},
		{"a writer may clear setuid first, as clients do", 0o4777, other, set(mode(0o777)), nil, "1:10 0777"},
	} {
		t.Run(c.rule, func(t *testing.T) {
			h := must.Get(owner.Create(f.root, fmt.Sprint(i), mode(c.mode), true))(t)
			must.Equal(t, "at first", f.owned(h), fmt.Sprintf("1:10 %04o", c.mode))
			must.Is(t, "the call", c.do(c.who, h), c.want)
			if c.after != "" {
				must.Equal(t, "afterwards", f.owned(h), c.after)
			}
		})
	}
}

func TestDirectoriesAreHeldToTheirModes(t *testing.T) {
	f := serve(t, &fixture{})
	f.needRealOwners()
	alice, bob := f.As(1, 1), f.As(2, 2)

	shared := must.Get(f.Mkdir(f.root, "shared", settings{Mode: new(uint32(0o3777)), GID: new(uint32(9))}))(t)
	must.Equal(t, "a file inherits the group",
		f.owned(must.Get(alice.Create(shared, "f", mode(0o2755), true))(t)), "1:9 0755")
	must.Equal(t, "a directory inherits setgid too",
		f.owned(must.Get(alice.Mkdir(shared, "d", mode(0o700)))(t)), "1:9 2700")
	must.Equal(t, "a symlink has its maker", f.owned(must.Get(bob.Symlink(shared, "l", "f"))(t)), "2:9 0777")
	must.Is(t, "removing in a sticky directory", bob.Remove(shared, "f"), unix.EPERM)
	must.Is(t, "renaming away", bob.Rename(shared, "f", shared, "g"), unix.EPERM)
	must.Is(t, "renaming over", bob.Rename(shared, "l", shared, "f"), unix.EPERM)
	must.OK(t, alice.Remove(shared, "f"))

	closed := must.Get(alice.Mkdir(f.root, "closed", mode(0o744)))(t)
	must.Get(alice.Create(closed, "f", mode(0o644), true))(t)
	_, _, err := bob.Lookup(closed, "f")
	must.Is(t, "a lookup without search", err, unix.EACCES)
	entries, _, err := bob.ReadDir(closed, 2, 4096, nil)
	must.OK(t, err)
	must.Equal(t, "a listing without search gives no handle", entries[0].Handle, "")
	must.Is(t, "creating", must.ErrOf(bob.Mkdir(closed, "d", settings{})), unix.EACCES)
	must.Is(t, "moving another's directory", bob.Rename(f.root, "closed", shared, "mine"), unix.EACCES)
	must.Equal(t, "ACCESS for another", must.Get(bob.Access(closed))(t), 0x01)
	must.Equal(t, "ACCESS for the owner", must.Get(alice.Access(closed))(t), 0x1f)
	must.Equal(t, "uid -1 is not root",
		f.owned(must.Get(f.As(^uint32(0), ^uint32(0)).Create(f.root, "f", mode(0o4755), true))(t)), "65534:65534 4755")
}

func TestRootSquash(t *testing.T) {
	f := serve(t, &fixture{volume: VolumeConfig{RootSquash: true}})
	f.needRealOwners()
	must.OK(t, os.WriteFile(f.path("secret"), []byte("x"), 0o640))
	secret := must.Get(f.lookup(f.root, "secret"))(t)
	must.Equal(t, "root's new file", f.owned(f.file(f.root, "f", "")), "65534:65534 0666")
	must.Is(t, "root reading", must.ErrOf(f.Read(secret, make([]byte, 1), 0)), unix.EACCES)
	must.Is(t, "group 0 reading", must.ErrOf(f.As(1, 1, 0).Read(secret, make([]byte, 1), 0)), unix.EACCES)
}

func TestAClientCannotLockTheServerOut(t *testing.T) {
	f := serve(t, &fixture{})
	must.OK(t, f.SetAttr(f.root, mode(0)))
	f.restart()
	f.file(f.root, "f", "")
}

func TestAnOwnerGoesOnUsingItsReadOnlyFile(t *testing.T) {
	f := serve(t, &fixture{})
	user := func() *nfsclient.Client { return f.As(7, 7) }
	h := must.Get(user().Create(f.root, "object", mode(0o444), true))(t)
	f.restart() // without privilege, the server now has to open it afresh
	must.Get(user().Write(h, []byte("data"), 0, true))(t)
	must.Equal(t, "mode", must.Get(f.GetAttr(h))(t).FileMode, 0o444)
	must.OK(t, f.SetAttr(h, settings{UID: new(uint32(8))})) // which, without privilege, does nothing
}
