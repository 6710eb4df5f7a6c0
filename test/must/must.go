// Package must ends a test at the first thing that is not as it must be.
// The tests of every other package share it.
package must

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

// OK ends the test unless each of errs is nil.
func OK(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Get takes a call's results, and gives the value unless there is an error.
func Get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		OK(t, err)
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

// Contains ends the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// Is ends the test unless got is, or wraps, want.
func Is(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Receive returns what comes from c, and ends a test that would otherwise hang.
func Receive[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(time.Minute):
		t.Fatal("still waiting for " + what)
		panic("unreachable")
	}
}

// Soon returns once something holds, and ends a test that would otherwise hang.
func Soon(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw: " + what)
		}
	}
}

// Skip skips a test for which this machine lacks something. When CI is "true" it
// fails instead, so that a broken runner cannot pass by running nothing.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Background runs do on a goroutine of its own.
func Background(do func() error) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- do() }()
	return outcome
}
