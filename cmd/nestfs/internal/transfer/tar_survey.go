package transfer

import (
	"bytes"
	"context"
	"io"
	"io/fs"
)

// maxHead bytes of an archive are kept while its first member is sought.
const maxHead = 4 << 20

// A Head is what the start of an archive tells.
type Head struct {
	// Comment is the one that ToTar was given, or another program's.
	Comment string
	// First is the first member, without its data. It is nil if there is none.
	First *Entry
}

// PeekTar reads the start of an archive. It also returns the whole archive, as a pipe cannot be read twice.
func (j *Job) PeekTar(ctx context.Context, in io.Reader) (head Head, whole io.Reader, _ error) {
	in = untilDone(ctx, in)
	var seen bytes.Buffer
	s := tarSource{job: j}
	err := s.walkFrom(io.TeeReader(io.LimitReader(in, maxHead), &seen), func(e *Entry) error {
		head = Head{s.comment, e}
		return fs.SkipAll
	})
	if err != nil && head.First == nil {
		return head, nil, err
	}
	return head, io.MultiReader(&seen, in), nil
}

// CheckTar reads an archive to its end, and fails if it is damaged or cut short.
// It returns about the room that the files take in a volume, where each fills whole blocks and holes are free.
func (j *Job) CheckTar(ctx context.Context, in io.Reader) (room int64, _ error) {
	s := tarSource{job: j, in: in}
	err := s.walk(ctx, func(*Entry) error {
		room += blockSize
		return nil
	})
	return room + s.plain.count, err
}
