package rig

import (
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

// Refused returns a check that a command failed, saying every part.
func Refused(t testing.TB, parts ...string) func(output string, err error) {
	return func(output string, err error) {
		t.Helper()
		if err == nil {
			t.Fatalf("the command succeeded, and printed:\n%s", output)
		}
		must.Contains(t, output, parts...)
	}
}
