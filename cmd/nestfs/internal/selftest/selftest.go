//go:build linux

// Package selftest checks that a mounted volume takes a write, a read and a lock.
package selftest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Run gives up when ctx ends, since a call to a hung mount never returns.
func Run(ctx context.Context, dir string) error {
	done := make(chan error, 1)
	go func() { done <- writeReadAndLock(dir) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("the volume does not answer; run nestfs doctor")
	}
}

func writeReadAndLock(dir string) error {
	first, err := os.CreateTemp(dir, "self-test")
	if err != nil {
		return err
	}
	defer os.Remove(first.Name())
	defer first.Close()
	data := bytes.Repeat([]byte(rand.Text()), 10_000)
	if _, err := first.Write(data); err != nil {
		return err
	}
	// Taking a lock also empties the client's cache, so the read is the server's.
	if err := errors.Join(first.Sync(), unix.Flock(int(first.Fd()), unix.LOCK_EX|unix.LOCK_NB)); err != nil {
		return fmt.Errorf("sync and lock: %w", err)
	}
	if got, err := os.ReadFile(first.Name()); err != nil || !bytes.Equal(got, data) {
		return errors.Join(errors.New("what was read differs from what was written"), err)
	}
	second, err := os.OpenFile(first.Name(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer second.Close()
	if err := unix.Flock(int(second.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != unix.EWOULDBLOCK {
		return errors.New("a lock did not keep a second owner out")
	}
	return nil
}
