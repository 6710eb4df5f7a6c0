//go:build linux

package statd

import (
	"context"
	"errors"
	"net"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/portmap"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/protocol"
)

// dialMonitor connects to a host's status monitor.
func dialMonitor(ctx context.Context, host string) (*rpc.Client, error) {
	mapper, err := dial(ctx, &net.Dialer{}, host, protocol.PortmapPort)
	if errors.Is(err, unix.ECONNREFUSED) && host == loopback {
		return nil, errNoPortmapper
	}
	if err != nil {
		return nil, err
	}
	defer mapper.Close()
	port, err := portmap.Lookup(mapper, wire.NSMProgram, wire.NSMVersion)
	if err != nil {
		return nil, err
	}
	if port == 0 {
		return nil, errNoStatd
	}
	monitor, err := dial(ctx, &net.Dialer{}, host, port)
	if errors.Is(err, unix.ECONNREFUSED) {
		return nil, errNoStatd
	}
	return monitor, err
}

// dialPrivileged connects to the port mapper from a port below 1024, which it
// asks of anyone who would replace a dead statd's entry.
func dialPrivileged(ctx context.Context) (c *rpc.Client, err error) {
	for port := 1023; port > 900; port-- {
		c, err = dial(ctx, &net.Dialer{LocalAddr: &net.TCPAddr{Port: port}}, loopback, protocol.PortmapPort)
		if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) {
			break
		}
	}
	return c, err
}

func dial(ctx context.Context, d *net.Dialer, host string, port int) (*rpc.Client, error) {
	d.Timeout = callTimeout
	conn, err := d.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	return rpc.NewClient(conn, callTimeout), nil
}
