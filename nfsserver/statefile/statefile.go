// Package statefile keeps small records on disk. Each carries a format version
// and is replaced atomically, so a crash leaves the old record or the new one.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

// maxSize bounds a file that is read whole. A larger one is an error.
const maxSize = 64 << 20

// ErrNewer reports a record that a later release wrote.
var ErrNewer = errors.New("it was written by a newer nestfs and is left untouched; run that release or a later one")

var errDamaged = errors.New("it is damaged; restore it from a backup, or remove it to start afresh")

type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// encode returns a record in the given format version.
func encode[T any](format int, value T) ([]byte, error) {
	data, err := json.Marshal(envelope[T]{format, value})
	return append(data, '\n'), err
}

// decode parses a record of any format version up to newest.
func decode[T any](data []byte, newest int) (value T, err error) {
	var record envelope[json.RawMessage]
	if err := json.Unmarshal(data, &record); err != nil || record.Format < 1 {
		return value, errDamaged
	}
	if record.Format > newest {
		return value, fmt.Errorf("format %d: %w", record.Format, ErrNewer)
	}
	if err := json.Unmarshal(record.Data, &value); err != nil {
		return value, errDamaged
	}
	return value, nil
}

// Save writes a record to path.
func Save[T any](path string, format int, value T) error {
	data, err := encode(format, value)
	if err != nil {
		return err
	}
	return Write(path, data)
}

// Load reads the record at path.
func Load[T any](path string, newest int) (value T, err error) {
	data, err := Read(path)
	if err != nil {
		return value, err
	}
	value, err = decode[T](data, newest)
	if err != nil {
		return value, fmt.Errorf("read %s: %w", path, err)
	}
	return value, nil
}

// Read returns a file's content, up to 64 MiB.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if len(data) > maxSize {
		return nil, fmt.Errorf("read %s: it is over the limit of %d MiB", path, maxSize>>20)
	}
	return data, err
}

// Write replaces the file at path, as a State.
func Write(path string, data []byte) error {
	return Replace(path, State, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
