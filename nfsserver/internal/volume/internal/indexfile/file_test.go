//go:build linux

package indexfile

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/internal/index"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/ledger"
	"github.com/nestfs/nestfs/test/must"
)

func (f indexFile) mustAppend(t *testing.T, used int64, entries ...index.Entry) {
	t.Helper()
	must.Get(f.append(inode.Some(ledger.Totals{Bytes: used, Files: 1}), slices.Values(entries)))(t)
}

// nameOf returns "" for an inode that is not found.
func (f indexFile) nameOf(t *testing.T, ino uint64) string {
	t.Helper()
	r := must.Get(f.open(os.O_RDONLY))(t)
	defer r.Close()
	if e, found := r.Find(ino); found {
		return e.Name
	}
	return ""
}

var none = slices.Values([]index.Entry{})

func newIndexFile(t *testing.T) indexFile {
	return indexFile{filepath.Join(t.TempDir(), "d", "index"), 7}
}

func TestStoringAnIndexDoesNotRecreateTheDataDirectory(t *testing.T) {
	data := filepath.Join(t.TempDir(), "moved-away")
	f := indexFile{filepath.Join(data, "d", "index"), 7}
	must.Is(t, "storing", must.ErrOf(f.replace(inode.Option[ledger.Totals]{}, none)), os.ErrNotExist)
	must.Is(t, "the data directory", must.ErrOf(os.Stat(data)), os.ErrNotExist)
}

func TestTheLatestRunOfAStoredIndexWins(t *testing.T) {
	f := newIndexFile(t)
	var entries []index.Entry
	for i := range uint64(1000) {
		name := strings.Repeat("x", 1+int(i)%inode.MaxName)
		entries = append(entries, index.Entry{Ino: 2 * (i + 1), Parent: i, Name: name})
	}
	f.mustAppend(t, 1, entries...)
	f.mustAppend(t, 2, index.Entry{Ino: 4, Parent: 0, Name: "renamed"})
	f.mustAppend(t, 3)
	entries[1].Name = "renamed"
	for _, e := range entries {
		must.Equal(t, "a name", f.nameOf(t, e.Ino), e.Name)
		must.Equal(t, "the name of a number in between", f.nameOf(t, e.Ino+1), "")
	}
	must.Equal(t, "totals", f.totals(), inode.Some(ledger.Totals{Bytes: 3, Files: 1}))
	must.Equal(t, "another tree's totals", indexFile{f.path, 8}.totals().Set, false)

	must.Get(f.replace(inode.Option[ledger.Totals]{}, slices.Values(entries[:1])))(t)
	must.Equal(t, "names, once replaced", f.nameOf(t, 2)+f.nameOf(t, 4), "x")
	must.Equal(t, "totals that were not known", f.totals().Set, false)
}

func TestATornRunCostsOnlyItself(t *testing.T) {
	f := newIndexFile(t)
	f.mustAppend(t, 1, index.Entry{Ino: 1, Parent: 0, Name: "a"})
	f.mustAppend(t, 2, index.Entry{Ino: 2, Parent: 0, Name: "b"})
	must.OK(t, os.Truncate(f.path, pageSize+100))
	f.mustAppend(t, 3, index.Entry{Ino: 3, Parent: 0, Name: "c"})
	must.Equal(t, "names", f.nameOf(t, 1)+f.nameOf(t, 2)+f.nameOf(t, 3), "ac")
}

func TestAStoredIndexHasALimitOfRuns(t *testing.T) {
	f := newIndexFile(t)
	f.mustAppend(t, 0, index.Entry{Ino: 1, Parent: 0, Name: "first"})
	for range maxRuns - 1 {
		f.mustAppend(t, 0)
	}
	must.Is(t, "one more", must.ErrOf(f.append(inode.Option[ledger.Totals]{}, none)), errTooManyRuns)
	must.Equal(t, "a name in the first", f.nameOf(t, 1), "first")
}

func TestFormat1OfTheStoredIndexStaysTheSame(t *testing.T) {
	f := newIndexFile(t)
	f.mustAppend(t, 4096, index.Entry{Ino: 300, Parent: 2, Name: "f"})
	data := must.Get(os.ReadFile(f.path))(t)
	must.Equal(t, "the size", len(data), pageSize)
	must.Equal(t, "the page", hex.EncodeToString(data[4:46]),
		"6e696478"+"00000001"+"00000007"+"00000000"+"00000000"+"0000000000001000"+"0000000000000001"+"0166ac020200")
}

// Each half of the input is a page from its salt on. They get a good checksum,
// which mutation would never find.
func FuzzStoredIndex(f *testing.F) {
	var p page
	first := appendEntry(nil, index.Entry{Ino: 1, Parent: 0, Name: ".."})
	p.seal(pageHeader{}, appendEntry(first, index.Entry{Ino: 5, Parent: 1, Name: "a"}))
	f.Add(p[12:64], p[12:64], uint64(1))
	f.Add(p[12:64], []byte("\x00\x00\x00\x00\xff\xff\xff\xff"), uint64(5))
	path := filepath.Join(f.TempDir(), "index")
	f.Fuzz(func(t *testing.T, first, second []byte, ino uint64) {
		var data []byte
		for _, content := range [][]byte{first, second} {
			var p page
			p.seal(pageHeader{}, nil)
			copy(p[12:], content)
			binary.BigEndian.PutUint32(p[:], crc32.Checksum(p[4:], castagnoli))
			data = append(data, p[:]...)
		}
		must.OK(t, os.WriteFile(path, data, 0o600))
		file := indexFile{path: path}
		if name := file.nameOf(t, ino); inode.IsDot(name) || strings.ContainsAny(name, "/\x00") {
			t.Fatalf("the name %q", name)
		}
		if used := file.totals().Value; used.Bytes < 0 || used.Files < 0 {
			t.Fatalf("the totals %v", used)
		}
	})
}
