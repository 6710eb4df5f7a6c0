//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

// selfTestCommand is what helm test runs on a claim, as the image has no shell.
func selfTestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "self-test DIRECTORY", Hidden: true, Args: cobra.ExactArgs(1), RunE: selfTest}
	return timed(2*time.Minute, cmd)
}

func selfTest(cmd *cobra.Command, args []string) error {
	done := make(chan error, 1)
	go func() { done <- writeReadAndLock(args[0]) }()
	select {
	case err := <-done:
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), "The claim took a write, a read and a lock.")
		}
		return err
	case <-cmd.Context().Done():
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
