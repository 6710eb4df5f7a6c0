package statefile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func writes(text string, outcome error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return errors.Join(err, outcome)
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := Read(path); string(got) != want || err != nil {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func TestAFailedWriteLeavesTheOldFileAndNoOther(t *testing.T) {
	for _, kind := range []Kind{State, Cache, UserFile} {
		path := filepath.Join(t.TempDir(), "file")
		must.OK(t, Replace(path, kind, writes("first", nil)), Replace(path, kind, writes("second", nil)))
		if err := Replace(path, kind, writes("third", io.ErrShortWrite)); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("kind %d: %v", kind, err)
		}
		wantContent(t, path, "second")
		if entries, err := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
			t.Errorf("kind %d left %v, %v", kind, entries, err)
		}
	}
}

func TestOnlyAUserFileSparesANeighbourWithTheTemporaryName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must.OK(t, os.WriteFile(path+".new", []byte("a neighbour"), 0o600), Replace(path, UserFile, writes("one", nil)))
	wantContent(t, path+".new", "a neighbour")
	must.OK(t, Write(path, []byte("two")))
	wantContent(t, path, "two")
	if _, err := os.Stat(path + ".new"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("what a crash left: %v", err)
	}
}

func TestAMissingDirectoryIsReportedUnderTheFilesOwnName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "file")
	err := Replace(path, UserFile, writes("", nil))
	if !errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(err.Error(), "write "+path+": ") {
		t.Error(err)
	}
}
