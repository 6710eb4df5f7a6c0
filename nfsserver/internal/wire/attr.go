package wire

import (
	"math/bits"

	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// An Attr is the number of an attribute of version 4 (RFC 8881 section 5).
type Attr uint8

// The attributes that we serve.
const (
	AttrSupportedAttrs    Attr = 0
	AttrType              Attr = 1
	AttrFHExpireType      Attr = 2
	AttrChange            Attr = 3
	AttrSize              Attr = 4
	AttrLinkSupport       Attr = 5
	AttrSymlinkSupport    Attr = 6
	AttrNamedAttr         Attr = 7
	AttrFSID              Attr = 8
	AttrUniqueHandles     Attr = 9
	AttrLeaseTime         Attr = 10
	AttrRdattrError       Attr = 11
	AttrCanSetTime        Attr = 15
	AttrCaseInsensitive   Attr = 16
	AttrCasePreserving    Attr = 17
	AttrChownRestricted   Attr = 18
	AttrFileHandle        Attr = 19
	AttrFileID            Attr = 20
	AttrFilesAvail        Attr = 21
	AttrFilesFree         Attr = 22
	AttrFilesTotal        Attr = 23
	AttrHomogeneous       Attr = 26
	AttrMaxFileSize       Attr = 27
	AttrMaxLink           Attr = 28
	AttrMaxName           Attr = 29
	AttrMaxRead           Attr = 30
	AttrMaxWrite          Attr = 31
	AttrMode              Attr = 33
	AttrNoTrunc           Attr = 34
	AttrNumLinks          Attr = 35
	AttrOwner             Attr = 36
	AttrOwnerGroup        Attr = 37
	AttrRawDev            Attr = 41
	AttrSpaceAvail        Attr = 42
	AttrSpaceFree         Attr = 43
	AttrSpaceTotal        Attr = 44
	AttrSpaceUsed         Attr = 45
	AttrTimeAccess        Attr = 47
	AttrTimeAccessSet     Attr = 48
	AttrTimeDelta         Attr = 51
	AttrTimeMetadata      Attr = 52
	AttrTimeModify        Attr = 53
	AttrTimeModifySet     Attr = 54
	AttrMountedOnFileID   Attr = 55
	AttrSuppattrExclcreat Attr = 75
	AttrXattrSupport      Attr = 82
)

// The values of ftype3 and nfs_ftype4.
const (
	TypeRegular = iota + 1
	TypeDirectory
	TypeBlock
	TypeCharacter
	TypeLink
	TypeSocket
	TypeFIFO
)

// maxBitmapWords bounds a bitmap that is read.
const maxBitmapWords = 32

// A Bitmap is a set of attributes.
type Bitmap [3]uint32

// BitmapOf returns a set of some attributes.
func BitmapOf(attrs ...Attr) (b Bitmap) {
	for _, a := range attrs {
		b.Add(a)
	}
	return b
}

// ReadBitmap reads a bitmap4. It also reports whether that has bits beyond those that a Bitmap holds.
func ReadBitmap(d *xdr.Decoder) (b Bitmap, more bool) {
	for i := range d.Enum(maxBitmapWords) {
		word := d.Uint32()
		if int(i) < len(b) {
			b[i] = word
		} else if word != 0 {
			more = true
		}
	}
	return b, more
}

// Write writes a bitmap4, with no zeros at its end.
func (b Bitmap) Write(e *xdr.Encoder) {
	words := b[:]
	for len(words) > 0 && words[len(words)-1] == 0 {
		words = words[:len(words)-1]
	}
	e.Uint32(uint32(len(words)))
	e.Uint32s(words...)
}

// Add puts an attribute in the set.
func (b *Bitmap) Add(a Attr) { b[a/32] |= 1 << (a % 32) }

// Has reports whether an attribute is in the set.
func (b Bitmap) Has(a Attr) bool { return b[a/32]&(1<<(a%32)) != 0 }

// IsEmpty reports whether the set has no attribute.
func (b Bitmap) IsEmpty() bool { return b == Bitmap{} }

// And returns the attributes that are in both sets.
func (b Bitmap) And(o Bitmap) Bitmap { return Bitmap{b[0] & o[0], b[1] & o[1], b[2] & o[2]} }

// Or returns the attributes that are in either set.
func (b Bitmap) Or(o Bitmap) Bitmap { return Bitmap{b[0] | o[0], b[1] | o[1], b[2] | o[2]} }

// Without returns the attributes that are not in the other set.
func (b Bitmap) Without(o Bitmap) Bitmap { return Bitmap{b[0] &^ o[0], b[1] &^ o[1], b[2] &^ o[2]} }

// All yields the attributes in the order in which their values are sent.
func (b Bitmap) All(yield func(Attr) bool) {
	for i, word := range b {
		for ; word != 0; word &= word - 1 {
			if !yield(Attr(32*i + bits.TrailingZeros32(word))) {
				return
			}
		}
	}
}
