//go:build linux

package rpc

import (
	"context"
	"errors"
	"net"
	"strconv"

	"golang.org/x/sys/unix"
)

// Listen starts answering on one port, over both TCP and UDP, and returns it. Port 0 picks a free one.
func (s *Server) Listen(host string, port int) (int, error) {
	tcp, udp, err := listen(host, port)
	for tries := 0; port == 0 && errors.Is(err, unix.EADDRINUSE) && tries < 20; tries++ {
		tcp, udp, err = listen(host, port) // that number was free only for TCP
	}
	if err != nil {
		return 0, err
	}
	s.serveTCP(tcp)
	s.serveUDP(udp)
	return tcp.Addr().(*net.TCPAddr).Port, nil
}

func listen(host string, port int) (*net.TCPListener, *net.UDPConn, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // Go's default, which no NFS client uses
	tcp, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, nil, err
	}
	udp, err := config.ListenPacket(context.Background(), "udp", tcp.Addr().String())
	if err != nil {
		tcp.Close()
		return nil, nil, err
	}
	return tcp.(*net.TCPListener), udp.(*net.UDPConn), nil
}
