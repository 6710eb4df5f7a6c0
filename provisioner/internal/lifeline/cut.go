//go:build linux

package lifeline

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nestfs/nestfs/provisioner/internal/namespace"
)

// Cut fails, for good, every NFS call from the network namespace that the file
// at path stands for. It is for a node that died with no line, or in spite of one.
// Unlike a line it ends open connections too, and covers IPv6.
func Cut(ctx context.Context, path string) error {
	return namespace.Enter(path, func() error {
		// Without resets, only connections that the kernel can destroy end early.
		resetErr := resetEverything()
		for _, family := range families() {
			if err := endConnections(ctx, family); err != nil {
				return errors.Join(err, resetErr)
			}
			for _, port := range connectPorts {
				rule := portRule(family, port)
				rule.Type = unix.FR_ACT_BLACKHOLE
				if err := addRules(rule); err != nil {
					return err
				}
			}
			if err := precedeLocal(family); err != nil {
				return err
			}
		}
		return nil
	})
}

func families() []int {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return []int{unix.AF_INET}
	}
	unix.Close(fd)
	return []int{unix.AF_INET, unix.AF_INET6}
}

// endConnections waits until no connection to a server is open or opening. Behind
// a blackhole one could not even be reset. If the kernel cannot destroy it, it
// ends when it next sends, which is within two minutes.
func endConnections(ctx context.Context, family int) error {
	var open []*netlink.Socket
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		all, err := netlink.SocketDiagTCP(uint8(family))
		if err != nil {
			return true, nil // a kernel that cannot list them leaves them to time out
		}
		open = toServers(all)
		for _, s := range open {
			_ = netlink.SocketDestroy( // judged by the next look
				&net.TCPAddr{IP: s.ID.Source, Port: int(s.ID.SourcePort)},
				&net.TCPAddr{IP: s.ID.Destination, Port: int(s.ID.DestinationPort)},
			)
		}
		return len(open) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("%d connections are still open; try again: %w", len(open), err)
	}
	return nil
}

func toServers(all []*netlink.Socket) []*netlink.Socket {
	return slices.DeleteFunc(all, func(s *netlink.Socket) bool {
		waits := s.State == netlink.TCP_ESTABLISHED || s.State == netlink.TCP_SYN_SENT
		return !waits || !slices.Contains(serverPorts, s.ID.DestinationPort)
	})
}
