//go:build !linux

package admin

import (
	"context"
	"fmt"
	"net"
)

// Local returns a client that finds no server, since only Linux runs one.
func Local(string, string) Client {
	return Client{Dial: func(context.Context) (net.Conn, error) {
		return nil, fmt.Errorf("%w here; pass a --kubeconfig for its cluster", ErrNoServer)
	}}
}
