//go:build linux

package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/nestfs/nestfs/nfsserver"
)

const socketName = "admin.sock"

// socketPath returns a path that fits a socket address, however long the
// directory's is. It is valid while dir is open.
func socketPath(dir *os.File) string { return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName) }

// Listen opens the socket in a state directory that the caller's server holds.
func Listen(stateDir string) (net.Listener, error) {
	dir, err := os.Open(stateDir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	socket := socketPath(dir)
	os.Remove(socket) // it is a dead server's
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false) // by then the path means something else
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func dialSocket(ctx context.Context, stateDir string) (net.Conn, error) {
	dir, err := os.Open(stateDir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return new(net.Dialer).DialContext(ctx, "unix", socketPath(dir))
}

// Local returns a client of the server that is running on a data directory. StateDir is "" for the default.
func Local(dir, stateDir string) Client {
	stateDir = cmp.Or(stateDir, filepath.Join(dir, nfsserver.DefaultStateDir))
	return Client{Dial: func(ctx context.Context) (net.Conn, error) {
		conn, err := dialSocket(ctx, stateDir)
		switch {
		case errors.Is(err, os.ErrPermission):
			return nil, fmt.Errorf("cannot open %s; run this as the server's user", stateDir)
		case err != nil:
			return nil, fmt.Errorf("%w on %s; pass its --dir, or a --kubeconfig for its cluster", ErrNoServer, dir)
		}
		return conn, nil
	}}
}
