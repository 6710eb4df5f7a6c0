//go:build linux

package nfs4

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const (
	shareBoth = wire.ShareRead | wire.ShareWrite
	// wantsMask has the bits of share_access that say which delegation is wanted.
	wantsMask, wantNone, wantCancel = 0xff00, 0x0400, 0x0500
	// The rflags of every OPEN: locks merge and split as POSIX's do, and waiters are told.
	posixLocks, mayNotifyLock = 0x04, 0x20
	// maxCreateTries bounds an open of a name that others keep making and removing.
	maxCreateTries = 8
)

// tokenAttrs hold an exclusive create's verifier, until the client sets them.
var tokenAttrs = wire.BitmapOf(wire.AttrTimeAccess, wire.AttrTimeModify)

// An opening is the arguments of OPEN, and what has come of them.
type opening struct {
	access, wants uint32
	owner         []byte
	claim         uint32
	name          string
	creates       bool
	how           uint32
	spec          volume.Spec
	attrs         wire.Bitmap // that are set

	dir                inode.Change
	created, truncated bool
}

func (c *compound) readOpening() (o opening, err error) {
	c.Args.Uint32() // seqid, which a session makes needless
	share, deny := c.Args.Uint32(), c.Args.Uint32()
	c.Args.Uint64() // the owner's client id, which is the session's
	o.access, o.wants = share&0xff, share&wantsMask
	o.owner, o.creates = c.Args.Opaque(wire.MaxOpaque), c.Args.Bool()
	if o.creates {
		err = c.readCreateHow(&o)
	}
	const lastClaim = 6
	o.claim = c.Args.Enum(lastClaim)
	switch o.claim {
	case wire.ClaimNull:
		o.name = c.Args.Text(wire.MaxText)
		err = cmp.Or(checkName(o.name), err)
	case wire.ClaimPrevious:
		c.Args.Uint32() // the delegation that it had
	case wire.ClaimFH:
	default:
		return o, wire.ErrNotSupp // the other claims are all about delegations
	}
	switch {
	case c.Args.Err() != nil:
		return o, wire.ErrBadXDR
	case o.access == 0 || o.access > shareBoth || deny > shareBoth || o.creates && o.claim != wire.ClaimNull:
		return o, wire.ErrInval
	case deny != 0:
		return o, wire.ErrNotSupp // deny modes would make opens conflict, and so need a journal
	}
	return o, err
}

func (c *compound) readCreateHow(o *opening) (err error) {
	o.how, o.spec.Type = c.Args.Enum(wire.Exclusive41), unix.S_IFREG
	if o.how >= wire.Exclusive {
		o.spec.Token = inode.Some(c.Args.Uint64())
	}
	if o.how != wire.Exclusive {
		o.spec.Settings, o.attrs, err = c.readSettings()
	}
	if !o.spec.Token.Set || err != nil {
		return err
	}
	if !o.attrs.Without(exclusiveCreateAttrs).IsEmpty() {
		return wire.ErrInval
	}
	o.attrs = o.attrs.Or(tokenAttrs)
	return nil
}

func (c *compound) open() error {
	o, err := c.readOpening()
	if err != nil {
		return err
	}
	err = c.checkCurrent()
	if err == nil && !c.isRecalled {
		err = c.turn.Client.MayOpen(o.claim == wire.ClaimPrevious)
	}
	if err == nil && o.claim == wire.ClaimNull {
		err = c.findOrCreate(&o)
	}
	if err == nil {
		err = c.checkAndTruncate(&o)
	}
	if err != nil {
		return err
	}
	id, err := c.recordOpen(&o)
	c.writeStateID(id)
	writeChangeInfo(&c.Reply, &o.dir)
	c.Reply.Uint32(posixLocks | mayNotifyLock)
	o.attrs.Write(&c.Reply)
	writeNoDelegation(&c.Reply, o.wants)
	return err
}

// recordOpen does not fail once the file has been changed, since the client would then change it again.
func (c *compound) recordOpen(o *opening) (wire.StateID, error) {
	if c.isRecalled {
		return lostState, nil
	}
	id, err := c.turn.Client.Open(c.current.file(), o.owner, o.access)
	if err != nil && (o.created || o.truncated) {
		return lostState, nil
	}
	return id, err
}

// findOrCreate makes the named file the current one.
func (c *compound) findOrCreate(o *opening) error {
	if c.current.export == nil && o.creates {
		return wire.ErrROFS
	}
	if c.current.export == nil || !o.creates {
		return c.descend(o.name)
	}
	dir := c.current.ref
	v, err := c.once()
	if err != nil {
		return err
	}
	for range maxCreateTries {
		entry, change, err := v.Create(dir, o.name, o.spec)
		o.dir, o.created = change, err == nil
		if o.how == wire.Unchecked && (err == unix.EEXIST || err == unix.EROFS) {
			refusal := err
			entry, o.dir.Before, err = v.Lookup(dir, o.name)
			o.dir.After = o.dir.Before
			if err == unix.ENOENT && refusal == unix.EEXIST {
				continue
			}
			if err == unix.ENOENT {
				err = refusal
			}
		}
		if err == nil {
			c.moveTo(entry)
		}
		return err
	}
	return wire.ErrDelay
}

// checkAndTruncate checks that the caller may open the current file, and only then truncates it.
func (c *compound) checkAndTruncate(o *opening) error {
	attr, err := c.stat()
	switch {
	case err != nil:
		return err
	case attr.IsDir():
		return wire.ErrIsDir
	case !attr.IsRegular():
		return wire.ErrSymlink // for any other type, this is what makes Linux look the name up
	case o.created:
		return nil
	}
	size := o.spec.Settings.Size
	truncates := size.Set && size.Value == 0
	writes := o.access&wire.ShareWrite != 0 || truncates
	v := c.volume()
	granted := v.Granted(attr)
	if o.claim == wire.ClaimPrevious {
		// A client that reclaims must not lose its locks because the mode has changed since
		// it first opened the file. Each read and write is checked anyway.
		granted = volume.MayRead | volume.MayWrite
	}
	switch {
	case writes && c.current.export.ReadOnly:
		return wire.ErrROFS
	case writes && granted&volume.MayWrite == 0,
		o.access&wire.ShareRead != 0 && granted&(volume.MayRead|volume.MayExec) == 0:
		return wire.ErrAccess
	case !truncates:
		o.attrs = wire.Bitmap{}
		return nil
	}
	v, err = c.once()
	if err != nil {
		return err
	}
	change, err := v.SetAttr(c.current.ref, inode.Settings{Size: size}, nil)
	c.current.attr, o.attrs, o.truncated = change.After, wire.BitmapOf(wire.AttrSize), true
	return err
}

// writeNoDelegation gives a reason to a client that said what it wants (RFC 8881 section 18.16.3).
func writeNoDelegation(e *xdr.Encoder, wants uint32) {
	const none, noneWithReason = 0, 3
	const notWanted, notForThisType, cancelled = 0, 3, 7
	switch wants {
	case 0:
		e.Uint32(none)
	case wantNone:
		e.Uint32s(noneWithReason, notWanted)
	case wantCancel:
		e.Uint32s(noneWithReason, cancelled)
	default:
		e.Uint32s(noneWithReason, notForThisType)
	}
}
