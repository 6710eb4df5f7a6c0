//go:build linux

package statd

import (
	"context"
	"errors"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// What Check finds missing.
var (
	errNoPortmapper = errors.New("no port mapper answers on 127.0.0.1:111")
	errNoStatd      = errors.New("the port mapper knows no statd that answers")
)

// Check reports whether this machine has what its kernel needs to take locks.
// A daemon that is merely slow gives some other error.
func Check(ctx context.Context) error {
	monitor, err := dialMonitor(ctx, loopback)
	if err != nil {
		return err
	}
	defer monitor.Close()
	err = monitor.Do(rpc.Request{Procedure: rpc.Procedure{Program: wire.NSMProgram, Version: wire.NSMVersion}})
	if errors.Is(err, rpc.ErrNoProgram) {
		return errNoStatd
	}
	return err
}
