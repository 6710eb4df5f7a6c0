//go:build linux

package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestABackupReplacesItsFileOnlyOnceItIsWhole(t *testing.T) {
	dir := t.TempDir()
	writes := func(outcome error) func(io.Writer) error {
		return func(w io.Writer) error {
			_, err := io.WriteString(w, "archive")
			return cmp.Or(err, outcome)
		}
	}
	must.OK(t, os.WriteFile(dir+"/b.tar", []byte("precious"), 0o600), os.Symlink("b.tar", dir+"/link"))
	for name, want := range map[string]string{
		"b.tar": "short write", "b.tgz": "short write", "link": "not a plain file", "missing/b": "missing/b: no such",
	} {
		must.Contains(t, fmt.Sprint(writeWhole(dir+"/"+name, writes(io.ErrShortWrite))), want)
	}
	copytest.HasNames(t, dir, "b.tar", "link")
	copytest.HasContent(t, dir+"/b.tar", []byte("precious"))

	must.OK(t, writeWhole(dir+"/b.tar", writes(nil)), writeWhole(dir+"/b.tar.gz", writes(nil)))
	copytest.HasContent(t, dir+"/b.tar", []byte("archive"))
	compressed, err := os.ReadFile(dir + "/b.tar.gz")
	must.OK(t, err)
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	must.OK(t, err)
	if got, err := io.ReadAll(r); string(got) != "archive" || err != nil {
		t.Errorf("it unpacks to %q: %v", got, err)
	}
}
