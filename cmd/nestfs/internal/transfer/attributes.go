package transfer

import (
	"io/fs"
	"math"
	"time"
)

const setID = fs.ModeSetuid | fs.ModeSetgid

var specialModes = map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}

// unixMode returns the twelve bits that chmod takes.
func unixMode(m fs.FileMode) uint32 {
	bits := uint32(m.Perm())
	for bit, special := range specialModes {
		if m&special != 0 {
			bits |= bit
		}
	}
	return bits
}

func fromUnixMode(bits uint32) fs.FileMode {
	m := fs.FileMode(bits).Perm()
	for bit, special := range specialModes {
		if bits&bit != 0 {
			m |= special
		}
	}
	return m
}

// checkTime warns if a file did not take its time. A disk or a protocol that lacks a time
// takes the nearest that it has, and reports success. All have those from 1970 to 2038.
func (j *Job) checkTime(e *Entry, stat func() (*Entry, error)) error {
	if seconds := e.Mtime.Unix(); seconds >= 0 && seconds <= math.MaxInt32 {
		return nil
	}
	const coarsest = 2 * time.Second // FAT's
	now, err := stat()
	if err == nil && now.Mtime.Sub(e.Mtime).Abs() > coarsest {
		j.warn(e.Path, "dates that the destination's disk or NFSv3 cannot hold become the nearest that it can")
	}
	return err
}

// mayBeClamped reports whether NFSv3 may have shown a time in place of one that it lacks.
func mayBeClamped(t time.Time) bool { return t.Unix() == 0 || t.Unix() == math.MaxUint32 }
