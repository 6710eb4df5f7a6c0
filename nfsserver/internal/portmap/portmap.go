//go:build linux

// Package portmap is the port mapper, version 2, with the lookups of rpcbind
// versions 3 and 4 that IPv6 clients use (RFC 1833).
package portmap

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

const maxText = 128

// A mapping says where a program listens.
type mapping struct{ Program, Version, Protocol, Port uint32 }

func (m mapping) encode(e *xdr.Encoder) { e.Uint32s(m.Program, m.Version, m.Protocol, m.Port) }

// A Registry holds the mappings of this process. Its zero value is empty.
type Registry struct {
	mu       sync.Mutex
	mappings []mapping
}

// Set maps every version of a program to a port, on TCP and, if the program
// takes datagrams, on UDP.
func (r *Registry) Set(p rpc.Program, port int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mappings = slices.DeleteFunc(slices.Clone(r.mappings), func(m mapping) bool {
		return m.Program == p.Number && p.Low <= m.Version && m.Version <= p.High
	})
	for version := p.Low; version <= p.High; version++ {
		r.mappings = append(r.mappings, mapping{p.Number, version, wire.TCP, uint32(port)})
		if p.Datagram {
			r.mappings = append(r.mappings, mapping{p.Number, version, wire.UDP, uint32(port)})
		}
	}
}

func (r *Registry) all() []mapping {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mappings
}

// port ignores the version, as is the custom: the program itself then tells
// the client which versions it has.
func (r *Registry) port(program, protocol uint32) uint32 {
	for _, m := range r.all() {
		if m.Program == program && m.Protocol == protocol {
			return m.Port
		}
	}
	return 0
}

// Program returns the program that answers from the registry.
func (r *Registry) Program() rpc.Program {
	return rpc.Program{
		Name: "portmap", Number: wire.PortmapProgram, Low: 2, High: 4, Datagram: true,
		Procedures: []string{"null", "set", "unset", "getport", "dump"}, Serve: r.serve,
	}
}

func (r *Registry) serve(c *rpc.Call) error {
	switch {
	case c.Procedure == wire.PortmapSet || c.Procedure == wire.PortmapUnset:
		// This machine's lockd will not start unless it can register. Nobody
		// needs to find it, since we send no callbacks.
		c.Reply.Bool(c.Remote.IsLoopback())
	case c.Procedure == wire.PortmapGetPort && c.Version == 2:
		program, _, protocol, _ := c.Args.Uint32(), c.Args.Uint32(), c.Args.Uint32(), c.Args.Uint32()
		c.Reply.Uint32(r.port(program, protocol))
	case c.Procedure == wire.PortmapGetPort:
		program, _, netid := c.Args.Uint32(), c.Args.Uint32(), c.Args.Text(maxText)
		c.Reply.Text(r.address(program, netid, c.Args.Text(maxText), c.Local))
	case c.Procedure == wire.PortmapDump && c.Version == 2:
		for _, m := range r.all() {
			c.Reply.Bool(true)
			m.encode(&c.Reply)
		}
		c.Reply.Bool(false)
	case c.Procedure == wire.PortmapDump:
		return rpc.ErrNoProcedure
	}
	return c.Args.Err()
}

// address returns a universal address, or "". Behind address translation only
// the caller knows our address, so the one that it called is preferred.
func (r *Registry) address(program uint32, netid, called string, local netip.Addr) string {
	protocol := uint32(wire.TCP)
	if strings.HasPrefix(netid, "udp") {
		protocol = wire.UDP
	}
	port := r.port(program, protocol)
	if port == 0 {
		return ""
	}
	if parts := strings.Split(called, "."); len(parts) > 2 {
		if addr, err := netip.ParseAddr(strings.Join(parts[:len(parts)-2], ".")); err == nil {
			local = addr
		}
	}
	return fmt.Sprintf("%s.%d.%d", local, port>>8, port&0xff)
}

// Lookup asks a port mapper where a program listens on TCP. 0 means nowhere.
func Lookup(c *rpc.Client, program, version uint32) (port int, err error) {
	result, err := call(c, wire.PortmapGetPort, mapping{program, version, wire.TCP, 0})
	return int(result), err
}

// Register replaces what a port mapper holds for one version of a program.
func Register(c *rpc.Client, program, version uint32, port int) error {
	if _, err := call(c, wire.PortmapUnset, mapping{Program: program, Version: version}); err != nil {
		return err
	}
	for _, protocol := range []uint32{wire.TCP, wire.UDP} {
		done, err := call(c, wire.PortmapSet, mapping{program, version, protocol, uint32(port)})
		if err != nil {
			return err
		}
		if done == 0 {
			return fmt.Errorf("the port mapper refuses to register program %d", program)
		}
	}
	return nil
}

func call(c *rpc.Client, procedure uint32, m mapping) (result uint32, err error) {
	err = c.Do(rpc.Request{
		Procedure: rpc.Procedure{Program: wire.PortmapProgram, Version: 2, Number: procedure},
		Args:      m.encode, Results: func(d *xdr.Decoder) { result = d.Uint32() },
	})
	return result, err
}
