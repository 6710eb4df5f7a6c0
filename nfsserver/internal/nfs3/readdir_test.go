//go:build linux

package nfs3

import (
	"os"
	"slices"
	"testing"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/test/must"
)

func TestReaddir(t *testing.T) {
	f := newFixture(t)
	must.OK(f.t, os.Rename(f.dir+"/d/e", f.dir+"/d/name"))
	const cookie = 0x21b94740ca7a5363 // of "name", in every release
	entry := func(path, name string, cookie uint64) []byte {
		return slices.Concat(words(present), hypers(f.lstat(path).Ino), text(name), hypers(cookie))
	}
	dot, dotDot, file := entry("d", ".", 1), entry(".", "..", 2), entry("d/name", "name", cookie)
	more, eof, bare := words(absent, 0), words(absent, 1), words(absent, absent)
	described := slices.Concat(f.after("d/name"), words(present), f.handle("d/name"))
	twoEntries := uint32(listingHeader + len(dot) + len(dotDot) + len(eof))
	for _, c := range []struct {
		rule   string
		plus   bool
		cookie uint64
		size   uint32
		want   [][]byte
	}{
		{"all of it", false, 0, 4096, [][]byte{dot, dotDot, file, eof}},
		{"exactly as much as fits", false, 0, twoEntries, [][]byte{dot, dotDot, more}},
		{"a byte less", false, 0, twoEntries - 1, [][]byte{dot, more}},
		{"from a cookie", false, 2, 4096, [][]byte{file, eof}},
		{"from a cookie that is no name's", false, cookie - 1, 4096, [][]byte{file, eof}},
		{"from the last", false, cookie, 4096, [][]byte{eof}},
		{"with attributes", true, 0, 4096, [][]byte{dot, bare, dotDot, bare, file, described, eof}},
	} {
		procedure, sizes := gonfs.NFSProcedureReadDir, words(c.size)
		if c.plus {
			procedure, sizes = gonfs.NFSProcedureReadDirPlus, words(1, c.size)
		}
		attr := f.after("d") // before reading it sets its atime
		reply := f.call(procedure, f.handle("d"), hypers(c.cookie, 99), sizes)
		f.expect(c.rule, reply, words(ok), attr, hypers(0), slices.Concat(c.want...))
	}
	readdir := func(name string, size uint32) []byte {
		return f.call(gonfs.NFSProcedureReadDir, f.handle(name), hypers(0, 0), words(size))
	}
	f.expect("no room for an entry", readdir("d", 100), words(tooSmall, absent))
	f.expect("a file", readdir("f", 4096), words(notDir, absent))
}
