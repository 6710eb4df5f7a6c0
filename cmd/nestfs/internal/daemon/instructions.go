//go:build linux

package daemon

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// listenAddr is invalid if the address is a name that does not resolve.
func (d *daemon) listenAddr() netip.Addr {
	at, _ := net.ResolveTCPAddr("tcp", net.JoinHostPort(d.Listen, "0"))
	return at.AddrPort().Addr().Unmap()
}

// mountAddr returns where this machine reaches the server, and the mount option for that address's family.
func (d *daemon) mountAddr() (addr netip.Addr, proto string) {
	addr = d.listenAddr()
	if addr.IsUnspecified() {
		addr = netip.MustParseAddr("127.0.0.1")
	}
	if addr.Is6() {
		return addr, "proto=tcp6"
	}
	return addr, "tcp"
}

func (d *daemon) version3Options() string {
	addr, proto := d.mountAddr()
	return fmt.Sprintf("vers=3,%s,port=%d,mountport=%[2]d,mountvers=3,addr=%s,nolock", proto, d.NFSPort, addr)
}

// mountCommand returns the command that mounts a standalone server.
func (d *daemon) mountCommand() string {
	addr, proto := d.mountAddr()
	options := d.version3Options()
	if d.server.ServesNFS4() {
		options = fmt.Sprintf("vers=4.2,%s,port=%d,addr=%s", proto, d.NFSPort, addr)
	}
	host := strings.TrimSuffix(net.JoinHostPort(addr.String(), ""), ":")
	return fmt.Sprintf("sudo mount -t nfs -o %s %s:/ /mnt", options, host)
}

func (d *daemon) fuseCommand() string {
	addr, _ := d.mountAddr()
	return fmt.Sprintf("nestfs mount nfs://%s/ ./mnt", netip.AddrPortFrom(addr, d.NFSPort))
}

func (d *daemon) printInstructions(w io.Writer, allow []netip.Prefix) {
	isRemote := func(p netip.Prefix) bool { return !p.Masked().Addr().IsLoopback() }
	onlyLocal := len(allow) > 0 && !slices.ContainsFunc(allow, isRemote)
	if !d.listenAddr().IsLoopback() && !onlyLocal {
		d.log.Warn("anyone who can reach this port can read and write every file, as any user; " +
			"limit that with --allow or --listen, or in Docker publish it on 127.0.0.1")
	}
	fmt.Fprintf(w, "Serving %s. Mount it with:\n\n  %s\n\n", d.server.Dir(), d.mountCommand())
	if d.server.ServesNFS4() {
		fmt.Fprintf(w, "Or, with no root and no NFS in the kernel:\n\n  %s\n\n", d.fuseCommand())
		fmt.Fprintln(w, "Both give locks between clients, through this one port. For NFSv3, the options are:")
		fmt.Fprintf(w, "\n  %s\n\n", d.version3Options())
	}
	fmt.Fprintln(w, "With nolock, a lock keeps out only other programs on the same client.")
	if d.hasPortmap {
		fmt.Fprintln(w, "For locks between clients leave it out; they need to reach ports 111 and",
			cmp.Or(d.LockPort, d.NFSPort), "here, and to run statd.")
	} else {
		fmt.Fprintln(w, "Locks between clients need port 111, which this server does not have.")
	}
}
