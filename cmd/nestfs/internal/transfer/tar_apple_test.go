//go:build linux

package transfer_test

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

const appleDouble = "\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        \x00\x02"

func TestOnlyTheAppleDoubleMembersOfAMacsArchiveAreLeftOut(t *testing.T) {
	large := strings.Repeat("large", 100_000)
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, m := range []struct{ name, data, sameAs string }{
		{name: "./._a", data: appleDouble}, {name: "./a", data: appleDouble}, {name: "./d/._b", data: appleDouble},
		{name: "./d/b"}, {name: "./._short", data: "\x00\x05"}, {name: "./._large", data: large},
		{name: "./d/._a", sameAs: "./._a"}, {name: "./._link", sameAs: "./._short"},
	} {
		h := tar.Header{Name: m.name, Size: int64(len(m.data)), Mode: 0o644, Uname: "ann", Gname: "staff"}
		if m.sameAs != "" {
			h.Typeflag, h.Linkname = tar.TypeLink, m.sameAs
		}
		must.OK(t, w.WriteHeader(&h), must.ErrOf(w.Write([]byte(m.data))))
	}
	must.OK(t, w.Close())

	s := copytest.Serve(t, copytest.Options{})
	_, said, err := cp.Try(t, archive.Bytes(), "-", s.URL("to"))
	must.OK(t, err)
	must.Equal(t, "the warning", said,
		"the ._ files in which macOS keeps other files' attributes are left out, starting with \"./._a\"\n")
	copytest.HasNames(t, s.Dir+"/to", "._large", "._link", "._short", "a", "d")
	copytest.HasNames(t, s.Dir+"/to/d", "b")
	copytest.HasContent(t, s.Dir+"/to/._large", []byte(large))
	copytest.HasContent(t, s.Dir+"/to/._short", []byte("\x00\x05"))
}

// This archive has no comment, as the backups of release 5f52bec have none.
func TestAnAppleDoubleFileComesBackFromOurOwnArchive(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{})
	must.OK(t, os.Mkdir(s.Dir+"/from", 0o755), os.WriteFile(s.Dir+"/from/._a", []byte(appleDouble), 0o644),
		os.WriteFile(s.Dir+"/from/a", nil, 0o644))
	_, said, err := cp.Try(t, cp.Pipe(t, nil, s.URL("from/."), "-"), "-", s.URL("to"))
	must.OK(t, err)
	must.Equal(t, "warnings", said, "")
	copytest.SameTree(t, s.Dir+"/to", s.Dir+"/from")
}
