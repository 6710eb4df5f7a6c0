//go:build linux

// Package check has the assertions that the tests of the store share.
package check

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// Get takes a call's results, and gives the value unless there is an error.
func Get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		must.OK(t, err)
		return value
	}
}

// ErrOf drops a result.
func ErrOf[T any](_ T, err error) error { return err }

// ErrOf2 drops two results.
func ErrOf2[T, U any](_ T, _ U, err error) error { return err }

// Equal ends the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Is ends the test unless got is, or wraps, want.
func Is(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Within fails a test that would otherwise hang.
func Within[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(time.Minute):
		t.Fatal("still waiting for " + what)
		panic("unreachable")
	}
}

// Background runs do on a goroutine of its own.
func Background(do func() error) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- do() }()
	return outcome
}

// WithoutPrivilege is Background, on a thread that has no capabilities. The thread ends with it.
func WithoutPrivilege(do func() error) <-chan error {
	return Background(func() error {
		runtime.LockOSThread()
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return err
		}
		return do()
	})
}
