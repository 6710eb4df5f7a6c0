package sides

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// Look opens a side for as long as look runs. The text is what ParseClaim takes.
func (c Claims) Look(ctx context.Context, text string, look func(transfer.Place) error) error {
	s, err := ParseClaim(text)
	if err != nil {
		return err
	}
	o := opener{claims: c, job: &transfer.Job{}, access: Read}
	defer o.close()
	opened, err := o.open(ctx, s)
	if err != nil {
		return err
	}
	return look(opened.Place)
}

// Cat writes the data of some remote files, and returns the failures. Wildcards count as in a copy.
func (c Claims) Cat(ctx context.Context, files []Side, w io.Writer) []error {
	o := opener{claims: c, job: &transfer.Job{InFlight: transfer.DefaultInFlight}, access: Read}
	defer o.close()
	cat := func(s Side) error {
		return o.with(ctx, s, func(file openSide) error { return transfer.Cat(ctx, file.Place, w) })
	}
	return o.each(ctx, files, func(s Side) error {
		if err := cat(s); !isAbsent(err) || !strings.ContainsAny(s.path, wildcards) {
			return err
		}
		matches, err := o.expand(ctx, s)
		return cmp.Or(err, errors.Join(o.each(ctx, matches, cat)...))
	})
}
