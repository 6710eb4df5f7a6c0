//go:build linux

// Package mount is the MOUNT program, version 3 (RFC 1813 appendix I). The
// go-nfs library answers MNT and UMNT; this package checks each call first, as
// the library trusts lengths, and answers what the library lacks.
package mount

import (
	"log/slog"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// maxListed keeps the list of exports within one datagram.
const maxListed = 7

// New returns the program for a table of exports.
func New(exports *export.Table, log *slog.Logger) rpc.Program {
	return rpc.Program{
		Name: "mount", Number: wire.MountProgram, Low: 3, High: 3, Datagram: true,
		Procedures: []string{"null", "mnt", "dump", "umnt", "umntall", "export"},
		Serve:      func(c *rpc.Call) error { return serve(c, exports, log) },
	}
}

func serve(c *rpc.Call, exports *export.Table, log *slog.Logger) error {
	switch gonfs.MountProcedure(c.Procedure) {
	case gonfs.MountProcMount, gonfs.MountProcUmnt:
		path := c.Args.Opaque(gonfs.MntPathLen)
		if err := c.Args.Err(); err != nil {
			return err
		}
		return delegate(c, path, &handler{exports: exports, from: c.Remote, log: log.With("client", c.Remote)})
	case gonfs.MountProcDump:
		c.Reply.Bool(false) // we keep no list of mounts, which is only ever advisory
	case gonfs.MountProcExport:
		paths := exports.Listed()
		for _, path := range paths[:min(len(paths), maxListed)] {
			c.Reply.Bool(true)
			c.Reply.Text(path)
			c.Reply.Bool(false) // no groups
		}
		c.Reply.Bool(false)
	}
	return nil
}
