//go:build linux

package daemon

import (
	"log/slog"
	"strings"
	"testing"
)

func TestAHeldLogKeepsItsErrorsWhateverHappens(t *testing.T) {
	for name, c := range map[string]struct {
		release func(*backlog)
		lines   int
	}{"a start": {(*backlog).release, 3}, "a failed start": {(*backlog).releaseErrors, 2}} {
		var out strings.Builder
		held := holdLog(slog.NewTextHandler(&out, nil))
		log := slog.New(held).With("volume", "v")
		log.Warn("warned")
		log.Error("repaired")
		if out.Len() > 0 {
			t.Fatalf("before %s: %s", name, &out)
		}
		c.release(held.backlog)
		log.Info("afterwards")
		if got := out.String(); strings.Count(got, "\n") != c.lines || !strings.Contains(got, "repaired volume=v") {
			t.Errorf("after %s:\n%s", name, got)
		}
	}
}
