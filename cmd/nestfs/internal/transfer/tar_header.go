package transfer

import (
	"archive/tar"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const tarBlock = 512

// A field is a part of a ustar header.
type field struct{ at, size int }

var (
	nameField, modeField, uidField, gidField = field{0, 100}, field{100, 8}, field{108, 8}, field{116, 8}
	sizeField, mtimeField, sumField          = field{124, 12}, field{136, 12}, field{148, 8}
	kindField, linkField, magicField         = field{156, 1}, field{157, 100}, field{257, 8}
	majorField, minorField                   = field{329, 8}, field{337, 8}
)

// A header describes a member of an archive, in a ustar block and in POSIX's records for what that cannot hold.
// The tar package cannot write one for a sparse file.
type header struct {
	block   [tarBlock]byte
	records []byte
	// longNames are members of GNU's that each hold a name.
	longNames []byte
	// isBinary says that a name in the records is not ASCII.
	isBinary bool
}

func newHeader(kind byte) *header {
	h := &header{}
	h.of(kindField)[0] = kind
	copy(h.of(magicField), "ustar\x0000")
	for _, f := range []field{modeField, uidField, gidField, sizeField, mtimeField, majorField, minorField} {
		h.setNumber(f, 0)
	}
	return h
}

func (h *header) of(f field) []byte { return h.block[f.at:][:f.size] }

// addRecord writes "LENGTH KEY=VALUE\n", where the length counts its own digits too.
func (h *header) addRecord(key, value string) {
	rest := " " + key + "=" + value + "\n"
	length := len(rest)
	for length != len(rest)+len(strconv.Itoa(length)) {
		length++
	}
	h.records = append(strconv.AppendInt(h.records, int64(length), 10), rest...)
}

// addNameRecord marks a name that is not ASCII as bytes. Otherwise bsdtar
// converts it to its locale, which may fail, and composes its accents.
func (h *header) addNameRecord(key, name string) {
	h.addRecord(key, name)
	h.isBinary = h.isBinary || !isASCII(name)
}

func isASCII(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
}

// setName puts a name that is too long for its field in a record. But GNU tar 1.34 warns of each
// record that is marked as bytes, so such a name goes in a member of a kind that all readers know.
func (h *header) setName(f field, key string, longKind byte, name string) {
	switch size := int64(len(name) + 1); {
	case copy(h.of(f), name) == len(name):
	case isASCII(name):
		h.addRecord(key, name)
	default:
		h.longNames = slices.Concat(h.longNames, announce(longKind, size), []byte(name+"\x00"), padding(size))
	}
}

// setNumber reports whether a number fits in octal. If not, it is written in base 256, which is
// GNU's way, and is known to every reader. BusyBox takes no number from a record.
func (h *header) setNumber(f field, n int64) (fits bool) {
	digits := h.of(f)
	if n >= 0 && n < 1<<(3*(f.size-1)) {
		copy(digits, fmt.Sprintf("%0*o\x00", f.size-1, n))
		return true
	}
	for i := range slices.Backward(digits) {
		digits[i], n = byte(n), n>>8
	}
	digits[0] |= 0x80
	return false
}

func (h *header) setNumberOrRecord(f field, key string, n int64) {
	if !h.setNumber(f, n) {
		h.addRecord(key, strconv.FormatInt(n, 10))
	}
}

// setTime leaves out the fraction of a second before 1970, as readers disagree on its sign.
func (h *header) setTime(t time.Time) {
	if t.Nanosecond() == 0 || t.Unix() < 0 {
		h.setNumberOrRecord(mtimeField, "mtime", t.Unix())
		return
	}
	h.setNumber(mtimeField, t.Unix())
	h.addRecord("mtime", fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond()))
}

// bytes returns the blocks that come before the member's data.
func (h *header) bytes() (blocks []byte) {
	if h.isBinary {
		h.addRecord("hdrcharset", "BINARY")
	}
	if size := int64(len(h.records)); size > 0 {
		blocks = slices.Concat(announce(tar.TypeXHeader, size), h.records, padding(size))
	}
	return slices.Concat(blocks, h.longNames, h.sealed())
}

// announce returns the block that comes before so many bytes of records, or of a long name.
func announce(kind byte, size int64) []byte {
	h := newHeader(kind)
	copy(h.of(nameField), "PaxHeader")
	h.setNumber(modeField, 0o644)
	h.setNumber(sizeField, size)
	return h.sealed()
}

// sealed returns the block with its checksum.
func (h *header) sealed() []byte {
	copy(h.of(sumField), "        ")
	sum := 0
	for _, b := range h.block {
		sum += int(b)
	}
	copy(h.of(sumField), fmt.Sprintf("%06o\x00", sum))
	return h.block[:]
}

func padding(size int64) []byte { return zeros[:-size&(tarBlock-1)] }
