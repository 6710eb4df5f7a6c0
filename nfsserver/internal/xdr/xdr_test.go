package xdr

import (
	"fmt"
	"testing"
)

// sample is what RFC 4506 makes of 1, 2<<32|3, true, "abcde" and the fixed bytes "xy".
const sample = "\x00\x00\x00\x01" + "\x00\x00\x00\x02\x00\x00\x00\x03" + "\x00\x00\x00\x01" +
	"\x00\x00\x00\x05abcde\x00\x00\x00" + "xy\x00\x00"

func readSample(d *Decoder) string {
	return fmt.Sprintf("%d %x %t %s %s", d.Uint32(), d.Uint64(), d.Bool(), d.Text(5), d.Fixed(2))
}

func TestValuesHaveTheFormOfTheRFC(t *testing.T) {
	var e Encoder
	e.Uint32(1)
	e.Uint64(2<<32 | 3)
	e.Bool(true)
	e.Text("abcde")
	e.Fixed([]byte("xy"))
	if string(e.Buf) != sample {
		t.Errorf("wrote %x", e.Buf)
	}
	d := NewDecoder([]byte(sample))
	if got := readSample(&d); got != "1 200000003 true abcde xy" || d.Err() != nil || len(d.Rest()) > 0 {
		t.Errorf("read %s, %v, leaving %x", got, d.Err(), d.Rest())
	}
}

func TestDataThatEndsEarlyIsMalformed(t *testing.T) {
	for size := range len(sample) {
		d := NewDecoder([]byte(sample[:size]))
		if got := readSample(&d); d.Err() != ErrMalformed {
			t.Errorf("%d bytes gave %s", size, got)
		}
	}
}

func TestAValuePastItsBoundFailsEveryLaterRead(t *testing.T) {
	for name, isZero := range map[string]func(*Decoder) bool{
		"a boolean":      func(d *Decoder) bool { return !d.Bool() },
		"an enumeration": func(d *Decoder) bool { return d.Enum(3) == 0 },
		"opaque data":    func(d *Decoder) bool { return len(d.Opaque(3)) == 0 },
	} {
		d := NewDecoder([]byte("\x00\x00\x00\x04fourmore"))
		if !isZero(&d) || d.Uint32() != 0 || d.Err() != ErrMalformed {
			t.Errorf("%s was read", name)
		}
	}
}

func TestALengthCanBeFilledInAfterItsData(t *testing.T) {
	e := Encoder{Buf: []byte("head")}
	place := e.Reserve()
	e.Opaque([]byte("a"))
	e.FillLength(place)
	if string(e.Buf) != "head\x00\x00\x00\x08\x00\x00\x00\x01a\x00\x00\x00" {
		t.Errorf("wrote %x", e.Buf)
	}
}
