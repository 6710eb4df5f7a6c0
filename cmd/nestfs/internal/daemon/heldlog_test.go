//go:build linux

package daemon

import (
	"log/slog"
	"strings"
	"testing"
)

func TestAHeldLogKeepsItsErrorsWhateverHappens(t *testing.T) {
	for name, c := range map[string]struct {
		lowest slog.Level
		lines  int
	}{"a start": {slog.LevelDebug, 3}, "a failed start": {slog.LevelError, 2}} {
		var out strings.Builder
		held := holdLog(slog.NewTextHandler(&out, nil))
		log := slog.New(held).With("volume", "v")
		log.Warn("warned")
		log.Error("repaired")
		if out.Len() > 0 {
			t.Fatalf("before %s: %s", name, &out)
		}
		held.release(c.lowest)
		log.Info("afterwards")
		if got := out.String(); strings.Count(got, "\n") != c.lines || !strings.Contains(got, "repaired volume=v") {
			t.Errorf("after %s:\n%s", name, got)
		}
	}
}
