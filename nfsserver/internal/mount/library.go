//go:build linux

package mount

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/go-git/go-billy/v5"
	gonfs "github.com/willscott/go-nfs"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/volume"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// libraryTimeout covers looking up a subdirectory on a slow disk.
const libraryTimeout = 30 * time.Second

// delegate has go-nfs answer one call. Its only way in is a listener, so it
// gets one that yields a single connection, in memory.
func delegate(c *rpc.Call, path []byte, h *handler) error {
	ours, theirs := net.Pipe()
	client := rpc.NewClient(ours, libraryTimeout)
	defer client.Close()
	_ = (&gonfs.Server{Handler: h}).Serve(&oneConn{theirs}) // ends at its second Accept
	return client.Do(rpc.Request{
		Procedure: rpc.Procedure{Program: wire.MountProgram, Version: c.Version, Number: c.Procedure},
		Cred:      c.Cred,
		Args:      func(e *xdr.Encoder) { e.Opaque(path) },
		Results: func(d *xdr.Decoder) {
			c.Reply.Buf = append(c.Reply.Buf, d.Rest()...)
			if len(d.Rest()) > 0 {
				c.Status = d.Uint32()
			}
		},
	})
}

type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, errors.New("no more connections")
	}
	l.conn = nil
	return conn, nil
}

func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return nil }

// A handler serves go-nfs for one call.
type handler struct {
	// The methods that we leave out belong to the NFS program, whose calls
	// go-nfs never sees.
	gonfs.Handler
	exports *export.Table
	from    netip.Addr
	log     *slog.Logger
}

// mounted is a volume, with the handle of the directory that a client asked for.
type mounted struct {
	billy.Filesystem
	handle [export.HandleSize]byte
}

func (h *handler) Mount(
	_ context.Context, _ net.Conn, req gonfs.MountRequest,
) (gonfs.MountStatus, billy.Filesystem, []gonfs.AuthFlavor) {
	e, below := h.exports.EnterPath(string(req.Dirpath), h.from)
	if e == nil {
		h.log.Info("refused a mount of a path that is not exported", "path", string(req.Dirpath))
		return gonfs.MountStatusErrNoEnt, nil, nil
	}
	defer e.Leave()
	call := e.As(volume.Cred{}, nil)
	ref, err := call.FindDir(below)
	if err == nil {
		_, err = call.Stat(ref)
	}
	if err != nil {
		h.log.Info("refused a mount", "volume", e.Name(), "error", err)
		return statusOf(err), nil, nil
	}
	h.log.Debug("mounted", "volume", e.Name())
	return gonfs.MountStatusOk, mounted{e.Files, e.Handle(ref)}, []gonfs.AuthFlavor{gonfs.AuthFlavorUnix}
}

// ToHandle is also called after a refusal, with no file system.
func (*handler) ToHandle(files billy.Filesystem, _ []string) []byte {
	if m, ok := files.(mounted); ok {
		return m.handle[:]
	}
	return nil
}

func statusOf(err error) gonfs.MountStatus {
	switch err {
	case unix.ENOENT, unix.ESTALE:
		return gonfs.MountStatusErrNoEnt
	case unix.ENOTDIR:
		return gonfs.MountStatusErrNotDir
	case unix.EACCES:
		return gonfs.MountStatusErrAcces
	case unix.ENAMETOOLONG:
		return gonfs.MountStatusErrNameTooLong
	}
	return gonfs.MountStatusErrIO
}
