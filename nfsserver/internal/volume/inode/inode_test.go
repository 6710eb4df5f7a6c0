//go:build linux

package inode

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

func TestANameCannotLeadOutOfItsDirectory(t *testing.T) {
	longest := strings.Repeat("x", MaxName)
	for name, want := range map[string]error{
		"a b": nil, longest: nil, longest + "x": unix.ENAMETOOLONG,
		"": unix.EACCES, "a/b": unix.EACCES, "a\x00": unix.EACCES,
	} {
		must.Is(t, name, CheckName(name), want)
	}
	must.Equal(t, "which are dots", [...]bool{IsDot("."), IsDot(".."), IsDot("...")}, [...]bool{true, true, false})
}

// The types share bits: a socket has those of a regular file and of a directory.
func TestAFileHasOneType(t *testing.T) {
	for mode, want := range map[uint32][3]bool{
		unix.S_IFREG: {0: true}, unix.S_IFDIR: {1: true}, unix.S_IFLNK: {2: true}, unix.S_IFSOCK: {}, unix.S_IFBLK: {},
	} {
		a := Attr{Mode: mode | 0o7777}
		must.Equal(t, fmt.Sprintf("mode %o", mode), [...]bool{a.IsRegular(), a.IsDir(), a.IsSymlink()}, want)
	}
}
