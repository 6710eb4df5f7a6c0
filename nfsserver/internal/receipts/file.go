//go:build linux

package receipts

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

// A file stores a book. Its blocks are allocated ahead, so a full disk does not
// stop it. If it fails all the same, changes go on with receipts in memory only:
// refusing them would keep users from deleting what fills the disk.
type file struct {
	*os.File   // nil until there is room to make it
	path       string
	header     header
	log        *slog.Logger
	failureLog rate.Sometimes

	// ready says that the blocks are there, and that the disk has the header.
	ready atomic.Bool
	retry rate.Sometimes
}

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("nestfs needs /proc to be mounted: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// openFile returns the records that can be trusted, and whether their changes are known to be on the disk.
func openFile(path, boot string, log *slog.Logger) (_ *file, _ []record, wasClosed bool, _ error) {
	f := &file{
		path: path, log: log,
		failureLog: rate.Sometimes{Interval: time.Minute}, retry: rate.Sometimes{Interval: time.Second},
	}
	var old header
	var records []record
	err := f.open()
	if err == nil {
		old, records, err = f.read(boot)
	}
	if err != nil && !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
		f.Close()
		return nil, nil, false, err
	}
	f.header = header{format: format, salt: old.salt, boot: boot}
	if len(records) == 0 {
		f.header.salt = rand.Uint32()
	}
	f.prepare()
	return f, records, old.closed, nil
}

func (f *file) open() (err error) {
	if f.File == nil {
		f.File, err = os.OpenFile(f.path, os.O_RDWR|os.O_CREATE, 0o600)
	}
	return err
}

func (f *file) read(boot string) (h header, records []record, _ error) {
	in, buf := bufio.NewReaderSize(f, 64<<10), make([]byte, placeSize)
	for place := -1; place < capacity; place++ {
		if _, err := io.ReadFull(in, buf); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return h, nil, err
		}
		if place >= 0 {
			if r, ok := decodeRecord(h.salt, buf); ok {
				r.place = place
				records = append(records, r)
			}
			continue
		}
		var ok bool
		h, ok = decodeHeader(buf)
		if !ok {
			f.log.Warn("the receipts are damaged or in a newer format, "+
				"so calls that were cut off by the last stop may run twice", "file", f.Name())
			break
		}
		if !h.closed && h.boot != boot {
			f.log.Warn("the machine has restarted since the server was cut off, " +
				"so calls that had no answer by then may run twice")
			break
		}
	}
	return h, records, nil
}

// prepare makes the file ready. The header must be on the disk before any record
// is, or a power cut could leave a book that seems to have been closed.
func (f *file) prepare() {
	err := f.open()
	if err == nil {
		err = f.allocate()
	}
	if err == nil {
		err = f.saveHeader()
	}
	f.report(err)
	f.ready.Store(err == nil)
}

func (f *file) allocate() error {
	info, err := f.Stat()
	if err != nil || info.Size() >= fileSize {
		return err
	}
	err = unix.Fallocate(int(f.Fd()), 0, 0, fileSize)
	if err == unix.EOPNOTSUPP {
		return f.Truncate(fileSize)
	}
	if err != nil {
		// What it did get would be the disk's last room, and of no use.
		return errors.Join(os.NewSyscallError("fallocate", err), f.Truncate(info.Size()))
	}
	return nil
}

func (f *file) saveHeader() error {
	if _, err := f.WriteAt(f.header.encode(), 0); err != nil {
		return err
	}
	return f.Sync()
}

func (f *file) write(r *record) {
	if !f.ready.Load() {
		f.retry.Do(f.prepare)
	}
	if f.ready.Load() {
		_, err := f.WriteAt(r.encode(f.header.salt), int64(1+r.place)*placeSize)
		f.report(err)
	}
}

func (f *file) report(err error) {
	if err != nil {
		f.failureLog.Do(func() {
			f.log.Error("cannot store receipts, so a restart may make a call run twice; "+
				"free 4 MiB on the disk, or mend it", "error", err)
		})
	}
}

// close marks the book as closed if all its changes are on the disk. A failure
// to do so costs the next process only its trust after a restart of the machine.
func (f *file) close(changesAreSynced bool) error {
	if f.File == nil {
		return nil
	}
	if f.ready.Load() && changesAreSynced {
		f.header.closed = true
		err := f.Sync()
		if err == nil {
			err = f.saveHeader()
		}
		f.report(err)
	}
	return f.Close()
}
