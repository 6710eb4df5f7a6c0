package statefile

import (
	"errors"
	"maps"
	"path/filepath"
	"testing"
)

func TestANewerFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	if err := Save(path, 2, "value"); err != nil {
		t.Fatal(err)
	}
	if got, err := Load[string](path, 3); got != "value" || err != nil {
		t.Errorf("an older format: %q, %v", got, err)
	}
	if _, err := Load[int](path, 1); !errors.Is(err, ErrNewer) {
		t.Errorf("a newer format: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"format":1,"data":{"a":"b"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := decode[map[string]string](data, 1)
		if err != nil {
			return
		}
		data, _ = encode(1, value)
		if again, err := decode[map[string]string](data, 1); err != nil || !maps.Equal(again, value) {
			t.Fatalf("%v came back as %v, %v", value, again, err)
		}
	})
}
