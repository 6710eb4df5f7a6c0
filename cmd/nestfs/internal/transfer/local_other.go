//go:build !linux && !darwin

package transfer

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

// describe knows no owners, and gives the modes that a new file has on Linux.
func describe(info fs.FileInfo) *Entry {
	e := &Entry{Mode: info.Mode() &^ 0o022, Mtime: info.ModTime(), madeUpMode: true}
	if e.Mode.IsRegular() {
		e.Size = info.Size()
	}
	return e
}

// isNotAllowed takes any failure to make a link for a lack of the privilege that Windows wants for it.
func isNotAllowed(err error) bool { return err != nil }

func (d localDir) setTimeOf(name string, e *Entry) error {
	if e.Mode&fs.ModeSymlink != 0 {
		return nil // Chtimes would follow it
	}
	return d.root.Chtimes(name, time.Time{}, e.Mtime)
}

func localExtents(_ *os.File, size int64) ([]extent, error) { return wholeFile(size), nil }

func (localDir) mknod(string, *Entry) error              { return errors.ErrUnsupported }
func readXattrs(string) (map[string][]byte, bool, error) { return nil, false, nil }
func removeXattr(*os.File, string) error                 { return errors.ErrUnsupported }
func setXattr(*os.File, string, []byte) error            { return errors.ErrUnsupported }
