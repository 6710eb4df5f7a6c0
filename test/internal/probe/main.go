//go:build linux

// Command probe does in a test's pod what a shell cannot.
//
//	probe flock|fcntl try|wait FILE   lock FILE, print "locked PID" and hold it; or print "busy"
//	probe write FILE                  write numbered blocks past the cache until /tmp/stop exists, then check them
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	err := errors.New("bad arguments")
	switch args := os.Args[1:]; {
	case len(args) == 3:
		err = lock(args[0], args[1] == "wait", args[2])
	case len(args) == 2 && args[0] == "write":
		err = write(args[1])
	}
	if err != nil {
		fmt.Println("failed:", err)
		os.Exit(1)
	}
}

func lock(kind string, wait bool, path string) error {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT, 0o666)
	if err != nil {
		return err
	}
	how, command := unix.LOCK_EX|unix.LOCK_NB, unix.F_SETLK
	if wait {
		how, command = unix.LOCK_EX, unix.F_SETLKW
		fmt.Println("waiting", os.Getpid())
	}
	if kind == "flock" {
		err = unix.Flock(fd, how)
	} else {
		err = unix.FcntlFlock(uintptr(fd), command, &unix.Flock_t{Type: unix.F_WRLCK, Start: 10, Len: 10})
	}
	if err == unix.EAGAIN {
		fmt.Println("busy")
		return nil
	} else if err != nil {
		return err
	}
	fmt.Println("locked", os.Getpid())
	time.Sleep(time.Hour)
	return nil
}

func write(path string) error {
	const size, slots = 4096, 2048
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_DIRECT|unix.O_SYNC, 0o666)
	if err != nil {
		return err
	}
	block, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE) // aligned
	if err != nil {
		return err
	}
	content := func(n int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%15d\n", n), size/16) }
	n := 0
	for ; os.Remove("/tmp/stop") != nil; n++ {
		copy(block, content(n))
		if _, err := f.WriteAt(block, int64(n%slots*size)); err != nil {
			return err
		}
		fmt.Println("wrote", n)
		time.Sleep(200 * time.Millisecond)
	}
	for i := max(0, n-slots); i < n; i++ {
		if _, err := f.ReadAt(block, int64(i%slots*size)); err != nil || !bytes.Equal(block, content(i)) {
			return errors.Join(fmt.Errorf("block %d is wrong", i), err)
		}
	}
	fmt.Println("checked", n)
	return nil
}
