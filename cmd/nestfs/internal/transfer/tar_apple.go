package transfer

import (
	"archive/tar"
	"bufio"
	"io"
	"path"
	"strings"
)

const (
	// appleMagic is the magic number and the version that begin an AppleDouble file (RFC 1740, appendix B).
	appleMagic = "\x00\x05\x16\x07\x00\x02\x00\x00"

	appleDoublesLeftOut = "the ._ files in which macOS keeps other files' attributes are left out"
)

// An appleFilter finds the members ._NAME that the tar of macOS adds for each NAME with extended attributes.
//
// In an archive that nestfs wrote, such a member was a file in a volume, and has to come back.
// No release of nestfs writes the names of owners, and tar writes them unless it is told not to.
type appleFilter struct {
	// leftOut has up to maxLinked names, for the sake of hard links to them.
	leftOut map[string]bool
}

// filter returns a member's data, unless the member is to be left out.
func (f *appleFilter) filter(h *tar.Header, data io.Reader) (_ io.Reader, isKept bool) {
	if !strings.HasPrefix(path.Base(h.Name), "._") || h.Uname == "" && h.Gname == "" {
		return data, true
	}
	if h.Typeflag == tar.TypeLink {
		return data, !f.leftOut[h.Linkname]
	}
	buffered := bufio.NewReader(data)
	start, _ := buffered.Peek(len(appleMagic)) // the tar package repeats its error at the next read
	if string(start) != appleMagic {
		return buffered, true
	}
	if f.leftOut == nil {
		f.leftOut = map[string]bool{}
	}
	if len(f.leftOut) < maxLinked {
		f.leftOut[h.Name] = true
	}
	return nil, false
}
