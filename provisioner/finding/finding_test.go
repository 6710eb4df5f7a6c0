package finding

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
)

func TestTheStoredFormStaysAsItIs(t *testing.T) {
	got, err := json.Marshal([]Finding{
		Pass("a", "%d left", 3), Skip("b", errors.New("why")), Warn("c", "what", "do"), Fail("d", "what", "do"),
	})
	const want = `[{"check":"a","status":"ok","detail":"3 left"},{"check":"b","status":"skip","detail":"why"},` +
		`{"check":"c","status":"warn","detail":"what","remedy":"do"},` +
		`{"check":"d","status":"fail","detail":"what","remedy":"do"}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestACheckPassesOnlyIfItFoundNothing(t *testing.T) {
	if got := OrPass(nil, "a", "%d fine", 2); !slices.Equal(got, []Finding{Pass("a", "2 fine")}) {
		t.Errorf("with nothing found: got %v", got)
	}
	found := []Finding{Warn("a", "what", "do")}
	if got := OrPass(found, "a", "fine"); !slices.Equal(got, found) {
		t.Errorf("with a warning: got %v", got)
	}
}
