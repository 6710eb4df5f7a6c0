package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// Cat writes the data of the file at a place, up to the length that it has at the start.
func Cat(ctx context.Context, p Place, w io.Writer) error {
	f, err := p.dir.find(p.Name, p.Name)
	switch {
	case err != nil:
		return err
	case f.Mode.IsDir():
		return errors.New("it is a directory; nestfs ls lists it")
	case f.Mode&fs.ModeSymlink != 0:
		err := f.load(f.Entry)
		return cmp.Or(err, fmt.Errorf("it is a link to %q, and links are not followed; name that file", f.Target))
	case !f.Mode.IsRegular():
		return errors.New("it is a special file, which has no data")
	}
	return f.live.upTo(f.Size).read(wholeFile(f.Size), func(c chunk) error {
		defer c.free()
		_, err := w.Write(c.data)
		return cmp.Or(err, ctx.Err())
	})
}
