//go:build linux

package nfs4

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

func (f *fixture) lstat(name string) (st unix.Stat_t) {
	f.t.Helper()
	must.OK(f.t, unix.Lstat(filepath.Join(f.dir, name), &st))
	return st
}

func timeOf(t unix.Timespec) []byte { return join(hypers(uint64(t.Sec)), words(uint32(t.Nsec))) }

func TestGetattrGivesEveryAttributeInOrder(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	store := f.a.As(volume.Cred{}, nil)
	st, used := f.lstat("f"), uint64(f.a.Volume.Usage().Bytes)
	free := (limit - used) / inode.BlockSize
	var hasXattrs uint32
	if f.a.Volume.HasXattrs() {
		hasXattrs = 1
	}
	const all0, all1, all2, toSet = 0xfcff8fff, 0x00b8be3e, 0x40800, 0x410000
	c.do(f.at("f"), op(opGetattr, words(4, ^uint32(0), ^uint32(toSet), ^uint32(0), 1))).is("unknown ones are left out",
		there, did(opGetattr, fattr(words(3, all0, all1, all2),
			words(3, all0, all1|toSet, all2), words(1, 0), hypers(f.entry("f").Attr.Version, 5), words(1, 1, 0),
			hypers(f.a.FSID, 0), words(1, lease, ok, 1, 0, 1, 1), f.handle("f"), hypers(st.Ino, free, free, 4+free),
			words(1), hypers(store.MaxFileSize()), words(65000, 255), hypers(1<<20, 1<<20), words(0o644, 1, 1),
			text(fmt.Sprint(st.Uid)), text(fmt.Sprint(st.Gid)), words(0, 0),
			hypers(limit-used, limit-used, limit, uint64(st.Blocks)*512),
			timeOf(st.Atim), timeOf(unix.Timespec{Nsec: 1}), timeOf(st.Ctim), timeOf(st.Mtim), hypers(st.Ino),
			bitmap(attrSize, attrMode, attrOwner, attrOwner+1), words(hasXattrs),
		)))
	c.refused("one that can only be set", "f", op(opGetattr, bitmap(attrTimeModifySet)), inval)
	c.minor = 1
	c.do(f.at("f"), op(opGetattr, bitmap(82))).is("one of 4.2, in 4.1", there, did(opGetattr, fattr(bitmap())))
}

func TestEveryWriteGivesAnotherChangeAttribute(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	seen := map[string]bool{}
	for range 200 {
		// As version 3 does it.
		_, _, err := f.a.As(volume.Cred{}, nil).Write(f.entry("f").Ref, 0, []byte("x"), false)
		must.OK(f.t, err)
		seen[string(c.do(f.at("f"), op(opGetattr, bitmap(attrChange))).chosen(opGetattr, 20))] = true
	}
	if len(seen) != 200 {
		t.Errorf("200 writes gave %d values", len(seen))
	}
}

func TestSetattr(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	attrs := bitmap(attrSize, attrMode, attrTimeModifySet)
	when := timeOf(unix.Timespec{Sec: 1 << 30, Nsec: 7})
	c.do(f.at("f"), op(opSetattr, anonymous, fattr(attrs, hypers(2), words(0o600, 1), when)),
		op(opGetattr, bitmap(attrSize, attrMode, attrTimeModify))).is("several at once", there, did(opSetattr, attrs),
		did(opGetattr, fattr(bitmap(attrSize, attrMode, attrTimeModify), hypers(2), words(0o600), when)))
	f.holds("f", "he")

	for rule, c2 := range map[string]struct {
		id, attrs []byte
		status    uint32
	}{
		"an owner by name":       {anonymous, fattr(bitmap(attrOwner), text("root@domain")), badOwner},
		"a type":                 {anonymous, fattr(bitmap(attrType), words(1)), inval},
		"an ACL":                 {anonymous, fattr(bitmap(attrACL), words(0)), attrNotSupp},
		"values that are short":  {anonymous, fattr(bitmap(attrSize), words(0)), badXDR},
		"values that are long":   {anonymous, fattr(bitmap(attrMode), words(0, 0)), badXDR},
		"a second's nanoseconds": {anonymous, fattr(bitmap(attrTimeModifySet), words(1, 0, 0, 1e9)), inval},
		"a size past any":        {anonymous, withSize(1 << 63), fBig},
		"a size, when reading":   {c.open("f", forRead), withSize(0), openMode},
	} {
		c.do(f.at("f"), op(opSetattr, c2.id, c2.attrs)).is(rule, there, join(failed(opSetattr, c2.status), bitmap()))
	}
}

func TestVerifyAndAccess(t *testing.T) {
	f := newFixture(t)
	c := f.connect("a")
	c.do(f.at("f"), op(opVerify, withSize(5)), op(opNVerify, withSize(6))).
		is("both hold", there, did(opVerify), did(opNVerify))
	c.refused("another size", "f", op(opVerify, withSize(6)), notSame)
	c.refused("the same size", "f", op(opNVerify, withSize(5)), same)
	c.refused("an ACL", "f", op(opVerify, fattr(bitmap(attrACL))), attrNotSupp)
	c.refused("an error", "f", op(opVerify, fattr(bitmap(attrRdattrError), words(0))), inval)

	all := op(opAccess, words(0xffff))
	c.do(f.at("f"), all).is("a file", there, did(opAccess, words(0x1ff, 0x1cd)))
	c.do(f.at("d"), all).is("a directory", there, did(opAccess, words(0x1ff, 0x1df)))
	c.minor = 1
	c.do(op(opPutFH, f.handleIn(f.readOnly, "f")), all).is("read-only, in 4.1", there, did(opAccess, words(0x3f, 1)))
}

func TestExtendedAttributes(t *testing.T) {
	const either, create, replace = 0, 1, 2
	f := newFixture(t)
	f.need(f.a.Volume.HasXattrs(), "a temporary directory with extended attributes")
	c := f.connect("a")
	set := func(how uint32, name, value string) []byte {
		return op(opSetxattr, words(how), text(name), text(value))
	}
	list := func(cookie uint64, size uint32) []byte { return op(opListxattrs, hypers(cookie), words(size)) }
	for _, name := range []string{"a", "b"} {
		change := f.changeFrom("f")
		c.do(f.at("f"), set(create, name, "v"+name)).is("a new one", there, did(opSetxattr, change()))
	}
	if size, err := unix.Getxattr(f.dir+"/f", "user.a", nil); size != 2 {
		t.Errorf("user.a on the disk has %d bytes: %v", size, err)
	}
	c.do(f.at("f"), op(opGetxattr, text("b"))).is("its value", there, did(opGetxattr, text("vb")))
	c.do(f.at("f"), list(0, 24)).is("a page", there, did(opListxattrs, hypers(1), words(1), text("a"), words(0)))
	c.do(f.at("f"), list(1, 99)).is("the rest", there, did(opListxattrs, hypers(2), words(1), text("b"), words(1)))
	c.refused("room for no name", "f", list(0, 23), tooSmall)
	c.refused("past the end", "f", list(3, 99), badCookie)
	c.refused("creating one that is there", "f", set(create, "a", ""), exist)
	c.refused("replacing one that is not", "f", set(replace, "c", ""), noXattr)
	c.refused("one that is too large", "f", set(either, "c", strings.Repeat("v", 65<<10)), xattr2Big)
	c.refused("on a link", "l", set(either, "a", ""), perm)

	change := f.changeFrom("f")
	c.do(f.at("f"), op(opRemovexattr, text("a"))).is("a removal", there, did(opRemovexattr, change()))
	c.refused("twice", "f", op(opRemovexattr, text("a")), noXattr)
	c.refused("and it is gone", "f", op(opGetxattr, text("a")), noXattr)

	f.a.Volume.SetLimit(f.a.Volume.Usage().Bytes)
	c.refused("in a full volume", "f", set(either, "c", "v"), noSpc)
	f.need(os.Geteuid() == 0, "root")
	c.uid = 7
	c.refused("by one who may not write", "f", set(either, "b", ""), noAccess)
}
