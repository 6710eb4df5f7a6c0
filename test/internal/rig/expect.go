package rig

import (
	"strings"
	"testing"
)

// Contains ends the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// Refused returns a check that a command failed, saying every part.
func Refused(t testing.TB, parts ...string) func(output string, err error) {
	return func(output string, err error) {
		t.Helper()
		if err == nil {
			t.Fatalf("the command succeeded, and printed:\n%s", output)
		}
		Contains(t, output, parts...)
	}
}
