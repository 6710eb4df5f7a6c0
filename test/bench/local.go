//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// compareWithLocal sets the small files beside a program that makes the same
// changes by itself, each on the disk before the next begins.
func compareWithLocal(ours *server, path string, hasJournal bool) {
	if !strings.Contains(create.name, *only) {
		return
	}
	dir := must(unix.Open(makeOpenDir(path), unix.O_RDONLY|unix.O_DIRECTORY, 0))
	defer unix.Close(dir)
	var steps []func() error
	for worker := range create.inFlight {
		name := fmt.Sprint("small", worker)
		steps = append(steps, func() error { return makeLocalFile(dir, name, hasJournal) })
	}
	self := &server{pid: os.Getpid()}
	rate, cpu := inTurn(create.on(ours, *period), func() (float64, float64) { return self.run(steps, *period) })
	printColumns("Workload (in flight)", "nestfs, per second", "A local program, per second", "Ratio", "CPU, µs each")
	fmt.Printf("| %v | %v | %v | %.2f | %.1f / %.1f |\n", create, rate[0], rate[1],
		rate[0].median()/rate[1].median(), cpu[0].median(), cpu[1].median())
}

func makeLocalFile(dir int, name string, hasJournal bool) error {
	fd, err := unix.Openat(dir, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	if !hasJournal { // or else the directory's sync stores the file too
		err = unix.Fsync(fd)
	}
	err = errors.Join(err, unix.Fsync(dir))
	_, writeErr := unix.Pwrite(fd, content[:4096], 0)
	return errors.Join(err, writeErr, unix.Fsync(fd), unix.Close(fd), unix.Unlinkat(dir, name, 0), unix.Fsync(dir))
}
