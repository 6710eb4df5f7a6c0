package nfsclient

import (
	"math"
	"time"

	gonfs "github.com/willscott/go-nfs"
)

// Attr describes a file. The times of its FileAttribute are version 3's, which stop at 1970 and at 2106.
type Attr struct {
	gonfs.FileAttribute
	// ModTime is Mtime, and in version 4 has no such limits.
	ModTime time.Time
}

// Settings are attributes to set. A nil field is left alone.
type Settings struct {
	Mode, UID, GID *uint32
	Size           *uint64
	Atime, Mtime   *gonfs.FileTime
	// ModTime takes the place of Mtime. Version 3 sets the nearest time that it has.
	ModTime *time.Time
}

// times returns the times of access and of modification that are to be set.
func (s Settings) times() (both [2]*time.Time) {
	for i, t := range []*gonfs.FileTime{s.Atime, s.Mtime} {
		if t != nil {
			both[i] = new(fromTime3(*t))
		}
	}
	if s.ModTime != nil {
		both[1] = s.ModTime
	}
	return both
}

// toTime3 returns the nearest nfstime3. Its seconds are unsigned, in RFC 1813 and
// in Linux's client and server, so a time before 1970 would wrap into the future.
func toTime3(t time.Time) gonfs.FileTime {
	return gonfs.FileTime{Seconds: uint32(min(max(t.Unix(), 0), math.MaxUint32)), Nseconds: uint32(t.Nanosecond())}
}

func fromTime3(t gonfs.FileTime) time.Time { return time.Unix(int64(t.Seconds), int64(t.Nseconds)) }

// GetAttr returns a file's attributes.
func (c *Client) GetAttr(h Handle) (a Attr, err error) {
	return c.version().GetAttr(h)
}

// SetAttr changes a file's attributes.
func (c *Client) SetAttr(h Handle, s Settings) error {
	return c.version().SetAttr(h, s)
}

// Access returns the ACCESS3 bits that the caller is granted.
func (c *Client) Access(h Handle) (granted uint32, err error) {
	return c.version().Access(h)
}

// MaxFileSize returns the size of the largest file that the server can hold.
func (c *Client) MaxFileSize(h Handle) (size uint64, err error) {
	return c.version().MaxFileSize(h)
}

// FSStat returns what df would show.
func (c *Client) FSStat(h Handle) (s gonfs.FSStat, err error) {
	return c.version().FSStat(h)
}
