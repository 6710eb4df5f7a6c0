//go:build linux

package nfs3

import (
	"os"
	"testing"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/test/must"
)

func TestReadlink(t *testing.T) {
	f := newFixture(t)
	attr := f.after("l") // before the read sets its atime
	f.expect("a link", f.call(gonfs.NFSProcedureReadlink, f.handle("l")), words(ok), attr, text("f"))
	f.expect("a file", f.call(gonfs.NFSProcedureReadlink, f.handle("f")), words(inval), f.after("f"))
}

func TestRead(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		rule   string
		offset uint64
		count  uint32
		want   string
		eof    uint32
	}{
		{"a part", 1, 3, "ell", 0},
		{"up to the end", 1, 4, "ello", 1},
		{"more than there is", 0, 1 << 30, "hello", 1},
		{"nothing", 0, 0, "", 0},
		{"past the end", 1 << 63, 1, "", 1},
	} {
		attr := f.after("f")
		reply := f.call(gonfs.NFSProcedureRead, f.handle("f"), hypers(c.offset), words(c.count))
		f.expect(c.rule, reply, words(ok), attr, words(uint32(len(c.want)), c.eof), text(c.want))
	}
	for name, status := range map[string]uint32{"d": isDir, "l": inval} {
		f.expect(name, f.call(gonfs.NFSProcedureRead, f.handle(name), hypers(0), words(1)), words(status, absent))
	}
}

func TestWriteAndCommit(t *testing.T) {
	f := newFixture(t)
	_, verifier, err := f.export.As(rootCred, nil).Commit(f.ref("f"))
	must.OK(f.t, err)
	write := func(name string, offset uint64, count, how uint32, data string) []byte {
		return f.call(gonfs.NFSProcedureWrite, f.handle(name), hypers(offset), words(count, how), text(data))
	}
	const dataSync = 1
	for how, committed := range map[uint32]uint32{unstable: unstable, dataSync: fileSync, fileSync: fileSync} {
		reply := write("f", 5+uint64(how), 1, how, "!?")
		f.expect("only count bytes", reply, words(ok, absent), f.after("f"), words(1, committed), hypers(verifier))
	}
	content, err := os.ReadFile(f.dir + "/f")
	must.OK(f.t, err)
	f.expect("the content", content, []byte("hello!!!"))

	large := string(make([]byte, limit))
	f.expect("past the limit", write("f", 0, limit, unstable, large), words(noSpc, absent), f.after("f"))
	f.expect("past any file", write("f", 1<<63, 1, unstable, "x"), words(fBig, absent), f.after("f"))
	f.expect("to a directory", write("d", 0, 1, unstable, "x"), words(isDir, absent), f.after("d"))

	commit := func(name string) []byte { return f.call(gonfs.NFSProcedureCommit, f.handle(name), words(0, 0, 0)) }
	f.expect("a commit", commit("f"), words(ok, absent), f.after("f"), hypers(verifier))
	f.expect("a commit of a link", commit("l"), words(inval, absent), f.after("l"))
}
