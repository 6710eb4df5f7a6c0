//go:build linux

package nfs3

import (
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

func (r *request) getattr() error {
	attr, err := r.volume.Stat(r.ref)
	if r.status(err) {
		r.fattr(&attr)
	}
	return nil
}

func (r *request) setattr() error {
	settings := r.sattr()
	var guard func(inode.Attr) bool
	if r.Args.Bool() {
		ctime := r.Args.Uint64()
		guard = func(a inode.Attr) bool { return wireTime(a.Ctime) == ctime }
	}
	if err := r.Args.Err(); err != nil {
		return err
	}
	change, err := r.volume.SetAttr(r.ref, settings, guard)
	r.status(err)
	r.wccData(&change)
	return nil
}

func (r *request) access() error {
	asked := r.Args.Uint32()
	if err := r.Args.Err(); err != nil {
		return err
	}
	perm, attr, err := r.volume.Access(r.ref)
	if err != nil {
		return err
	}
	r.status(nil)
	r.postOpAttr(&attr)
	r.Reply.Uint32(asked & wire.AccessBits(uint32(perm), attr.IsDir()))
	return nil
}

// begin starts a successful reply with the file's attributes.
func (r *request) begin() error {
	attr, err := r.volume.Stat(r.ref)
	if err == nil {
		r.status(nil)
		r.postOpAttr(&attr)
	}
	return err
}

func (r *request) fsstat() error {
	c, err := r.volume.Capacity()
	if err == nil {
		err = r.begin()
	}
	if err != nil {
		return err
	}
	for _, n := range [...]uint64{c.Bytes, c.FreeBytes, c.AvailableBytes, c.Files, c.FreeFiles, c.FreeFiles} {
		r.Reply.Uint64(n)
	}
	r.Reply.Uint32(0) // invarsec
	return nil
}

func (r *request) fsinfo() error {
	if err := r.begin(); err != nil {
		return err
	}
	const link, symlink, homogeneous, canSetTime = 0x1, 0x2, 0x8, 0x10
	r.Reply.Uint32s(rpc.MaxPayload, rpc.MaxPayload, inode.BlockSize) // rtmax, rtpref, rtmult
	r.Reply.Uint32s(rpc.MaxPayload, rpc.MaxPayload, inode.BlockSize) // the same for writes
	r.Reply.Uint32(maxListingReply)
	r.Reply.Uint64(r.volume.MaxFileSize())
	r.Reply.Uint32s(0, 1) // time_delta
	r.Reply.Uint32(link | symlink | homogeneous | canSetTime)
	return nil
}

func (r *request) pathconf() error {
	if err := r.begin(); err != nil {
		return err
	}
	r.Reply.Uint32s(volume.MaxLinks, inode.MaxName)
	r.Reply.Bool(true)  // no_trunc
	r.Reply.Bool(true)  // chown_restricted
	r.Reply.Bool(false) // case_insensitive
	r.Reply.Bool(true)  // case_preserving
	return nil
}
