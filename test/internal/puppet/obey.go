//go:build linux

package puppet

import (
	"encoding/gob"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// variable tells a test binary that it is a puppet.
const variable = "RIG_PUPPET"

// Go runs init on the first thread, so a puppet makes its calls on the thread whose id is the process's.
func init() {
	if os.Getenv(variable) == "" {
		return
	}
	requests, replies := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var r request
		if requests.Decode(&r) != nil || replies.Encode(obey(r)) != nil {
			os.Exit(0)
		}
	}
}

type operation int

const (
	opOpen operation = iota
	opClose
	opWrite
	opWriteAt
	opFlood
	opRead
	opSend
	opSync
	opFcntl
	opFlock
	opMap
	opLoad
	opStore
	opSyncMapping
)

type request struct {
	Op     operation
	FD     int
	Flags  int // or the command of a lock
	Text   string
	Offset int64
	Lock   unix.Flock_t
}

type reply struct {
	FD    int
	Text  string
	Lock  unix.Flock_t
	Errno unix.Errno
}

// readLimit is the most that Read returns.
const readLimit = 64 << 10

// mapping is the first page of the file that was mapped last.
var mapping []byte

// obey repeats no call, so that the test sees an EINTR.
func obey(r request) (out reply) {
	var err error
	switch r.Op {
	case opOpen:
		out.FD, err = unix.Open(r.Text, r.Flags, 0o666)
	case opClose:
		err = unix.Close(r.FD)
	case opWrite:
		err = writeAll(r.FD, []byte(r.Text))
	case opWriteAt:
		_, err = unix.Pwrite(r.FD, []byte(r.Text), r.Offset)
	case opFlood:
		for block := make([]byte, 1<<20); err == nil; {
			err = writeAll(r.FD, block)
		}
	case opRead:
		out.Text, err = read(r.FD)
	case opSend:
		out.Text, err = send(r.FD)
	case opSync:
		err = unix.Fsync(r.FD)
	case opFcntl:
		out.Lock = r.Lock
		err = unix.FcntlFlock(uintptr(r.FD), r.Flags, &out.Lock)
	case opFlock:
		err = unix.Flock(r.FD, r.Flags)
	case opMap:
		mapping, err = unix.Mmap(r.FD, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	case opLoad:
		out.Text = string(mapping[:r.Offset])
	case opStore:
		copy(mapping, r.Text)
	case opSyncMapping:
		err = unix.Msync(mapping, unix.MS_SYNC)
	}
	errors.As(err, &out.Errno)
	return out
}

func read(fd int) (string, error) {
	buf := make([]byte, readLimit)
	n, err := unix.Pread(fd, buf, 0)
	return string(buf[:max(n, 0)]), err
}

func send(fd int) (string, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer r.Close()
	_, err = unix.Sendfile(int(w.Fd()), fd, new(int64), os.Getpagesize())
	w.Close()
	text, _ := io.ReadAll(r) // a pipe of our own does not fail
	return string(text), err
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}
