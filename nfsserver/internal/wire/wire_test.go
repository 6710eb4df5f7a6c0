//go:build linux

package wire

import (
	"encoding/hex"
	"io"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

func TestErrorsBecomeStatusesOfVersion4(t *testing.T) {
	for err, want := range map[error]Status{
		nil: 0, unix.ENOENT: 2, unix.EBUSY: 13, unix.ESTALE: 70, unix.EAGAIN: 10008, ErrGrace: 10013,
		unix.ELOOP: 5, io.EOF: 5,
		unix.ENODEV: 5, unix.ECANCELED: 5, // only version 3 has statuses for these
	} {
		if got := StatusOf(err); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

func TestADisksErrorIsNotTakenForAnAttributes(t *testing.T) {
	for err, ofAttribute := range map[error]Status{unix.ENODATA: 10095, unix.E2BIG: 10096, unix.ERANGE: 63} {
		got := [...]Status{OpRead.StatusOf(err), OpGetxattr.StatusOf(err), OpRemovexattr.StatusOf(err)}
		if want := [...]Status{ErrIO, ofAttribute, ofAttribute}; got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

func TestAStatusHasAnErrnoOrANameOfItsOwn(t *testing.T) {
	for _, c := range []struct {
		status     Status
		err, errno error
		name       string
	}{
		{70, unix.ESTALE, unix.ESTALE, "ESTALE"},
		{10002, unix.ECANCELED, unix.ECANCELED, "ECANCELED"},
		{10013, ErrGrace, unix.EIO, "grace"},
		{12345, Status(12345), unix.EIO, "12345"},
	} {
		name := StatusName(uint32(c.status))
		if c.status.Err() != c.err || c.status.Errno() != c.errno || name != c.name {
			t.Errorf("%d: got %v, %v and %s", c.status, c.status.Err(), c.status.Errno(), name)
		}
	}
}

func TestABitmapIsSentInOrderWithoutTrailingZeros(t *testing.T) {
	b := BitmapOf(AttrMode, AttrType, AttrSize)
	if got := slices.Collect(b.All); !slices.Equal(got, []Attr{1, 4, 33}) {
		t.Errorf("it holds %v", got)
	}
	var e xdr.Encoder
	b.Write(&e)
	if got := hex.EncodeToString(e.Buf); got != "000000020000001200000002" {
		t.Errorf("it is sent as %s", got)
	}
}

func TestABitmapWithUnknownWordsSaysSo(t *testing.T) {
	for last := range uint32(2) {
		var e xdr.Encoder
		e.Uint32s(4, 2, 0, 0, last)
		d := xdr.NewDecoder(e.Buf)
		if b, more := ReadBitmap(&d); b != BitmapOf(AttrType) || more != (last != 0) || len(d.Rest()) > 0 {
			t.Errorf("with a last word of %d: got %v, %t", last, b, more)
		}
	}
}

func TestEachMinorVersionHasItsOwnOperations(t *testing.T) {
	for op, want := range map[Op][2]bool{
		2: {}, 3: {true, true}, 58: {true, true}, 59: {1: true}, 75: {1: true}, 76: {},
	} {
		if got := [2]bool{op.Defined(1), op.Defined(2)}; got != want {
			t.Errorf("operation %d in 4.1 and 4.2: got %v", op, got)
		}
	}
}

func TestFileTypesAreNumberedAsInTheRFCs(t *testing.T) {
	for number, format := range []uint32{
		0, unix.S_IFREG, unix.S_IFDIR, unix.S_IFBLK, unix.S_IFCHR, unix.S_IFLNK, unix.S_IFSOCK, unix.S_IFIFO,
	} {
		if FileType(format|0o7777) != uint32(number) || Format(uint32(number)) != format {
			t.Errorf("type %d is not format %o", number, format)
		}
	}
	if format := Format(8); format != 0 {
		t.Errorf("a directory of attributes has format %o", format)
	}
}

func TestChangingADirectoryNeedsTheRightToSearchIt(t *testing.T) {
	for perm, want := range map[uint32][2]uint32{
		0: {}, 4: {0x01, 0x01}, 2: {0x0c, 0}, 1: {0x20, 0x02}, 7: {0x2d, 0x1f},
	} {
		if got := [2]uint32{AccessBits(perm, false), AccessBits(perm, true)}; got != want {
			t.Errorf("permissions %o on a file and a directory: got %x, want %x", perm, got, want)
		}
	}
}
