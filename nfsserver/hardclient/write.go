package hardclient

import (
	"cmp"
	"context"
	"math"
	"syscall"
)

// WriteAt takes a copy of p, to be written in the background. It waits only while the client's memory is full.
func (o *File) WriteAt(ctx context.Context, p []byte, offset uint64) error {
	f := o.file
	if _, err := f.stateFor(uint32(WriteOnly)); err != nil {
		return err
	}
	switch {
	case o.access&WriteOnly == 0:
		return syscall.EBADF
	case offset > math.MaxInt64-uint64(len(p)):
		return syscall.EFBIG
	}
	if err := f.writes.tell(&o.toldWrite, true); err != nil {
		return err
	}
	for len(p) > 0 {
		n, wanted := f.writes.add(o, p, offset, nil)
		if n == 0 {
			room, err := f.client.takeBuffer(ctx, wanted)
			if err != nil {
				return err
			}
			n, _ = f.writes.add(o, p, offset, room)
		}
		p, offset = p[n:], offset+uint64(n)
	}
	return nil
}

// Append writes at the end that the file has on the server, and waits until others can see it.
// That is not atomic: two clients must take turns.
func (o *File) Append(ctx context.Context, p []byte) error {
	f := o.file
	a, err := f.client.As(ctx, o.user).GetAttr(f.handle)
	if err != nil {
		return err
	}
	if err := o.WriteAt(ctx, p, a.Filesize); err != nil {
		return err
	}
	return cmp.Or(f.writes.awaitSent(ctx, f.client.Recoveries()), f.writes.tell(&o.toldWrite, true))
}

// Flush returns when all that was written to the file, through any File, is on the server's disk.
// It fails if some of it could not be written, until Sync has said so.
func (o *File) Flush(ctx context.Context) error { return o.flush(ctx, false) }

// Sync is Flush, but reports each failure only once, as fsync does. A close must not use that report up:
// the process that closes may be a child, which never looks at the result.
func (o *File) Sync(ctx context.Context) error { return o.flush(ctx, true) }

func (o *File) flush(ctx context.Context, once bool) error {
	if o.access&WriteOnly == 0 && !once {
		return nil
	}
	if err := o.file.writes.awaitCommitted(ctx); err != nil {
		return err
	}
	if !once {
		return o.file.writes.tell(&o.toldSync, false)
	}
	err := o.file.writes.tell(&o.toldSync, true)
	if err != nil {
		_ = o.file.writes.tell(&o.toldWrite, true) // the next write may try again
	}
	return err
}

// Unwritten returns the bytes of writes that are not known to be on the server's disk.
func (c *Client) Unwritten() (bytes int64) {
	for _, f := range c.openFiles() {
		bytes += f.writes.bytes()
	}
	return bytes
}

// hurryWrites starts to flush every file.
func (c *Client) hurryWrites() {
	for _, f := range c.openFiles() {
		f.writes.hurry()
	}
}
