//go:build linux

package nfsserver

import (
	"errors"
	"strconv"
)

// A Service is one of the things that a client looks for on a port. Every port
// answers them all; the Service decides only what the port mapper says.
type Service string

// The services. Only NFS is needed by clients that are told the port and take
// no locks. Locks also need Portmap, on port 111.
const (
	NFS     Service = "nfs"
	Mount   Service = "mount"
	Locks   Service = "lock"
	Portmap Service = "portmap"
)

// Listen starts serving on a host and port, over TCP and UDP, and returns the
// port. Port 0 picks a free one.
func (s *Server) Listen(service Service, host string, port int) (int, error) {
	if s.programs[service] == nil {
		return 0, errors.New("there is no service " + strconv.Quote(string(service)))
	}
	port, err := s.rpc.Listen(host, port)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listening[service] = true
	for other, programs := range s.programs {
		if other == service || service == NFS && !s.listening[other] {
			for _, p := range programs {
				s.ports.Set(p, port)
			}
		}
	}
	return port, nil
}
