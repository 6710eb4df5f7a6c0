//go:build linux

package hostcheck

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/nfsserver/protocol"
	"github.com/nestfs/nestfs/provisioner/finding"
)

const serverTimeout = 10 * time.Second

// Server mounts an export from user space, and writes, reads and locks a file
// of its own there. The target is HOST[:PORT][:PATH].
func Server(ctx context.Context, target string) []finding.Finding {
	address, path := target, "/"
	if before, after, found := strings.Cut(target, ":/"); found {
		address, path = before, "/"+after
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	address = net.JoinHostPort(host, cmp.Or(port, strconv.Itoa(protocol.NFSPort)))

	p := probe{began: time.Now()}
	c, err := nfsclient.Dial(ctx, address, serverTimeout)
	if !p.step("connect", err, "check the address, that the server is running and listens there, "+
		"and that any firewall or NetworkPolicy admits the ports 111, 2049, 20048 and 32803") {
		return p.findings
	}
	defer c.Close()
	root, err := c.Mount(path)
	const checkPath = "check the path, which for a claim is its PV's spec.nfs.path, and the server's --allow"
	if !p.step("mount "+path, err, checkPath) || !p.useFile(c, root) {
		return p.findings
	}
	return append(p.findings, checkLockPorts(ctx, host))
}

// A probe times steps that follow one another.
type probe struct {
	began    time.Time
	findings []finding.Finding
}

// step ends a step with its outcome, and reports whether it passed.
func (p *probe) step(check string, err error, remedy string) bool {
	f := finding.Pass(check, "%v", time.Since(p.began).Round(10*time.Microsecond))
	if err != nil {
		f = finding.Fail(check, err.Error(), remedy)
	}
	p.findings, p.began = append(p.findings, f), time.Now()
	return err == nil
}

// useFile writes, reads and locks a new file in dir. It reports whether it could write.
func (p *probe) useFile(c *nfsclient.Client, dir nfsclient.Handle) bool {
	name := ".nestfs-doctor-" + rand.Text()
	data := bytes.Repeat([]byte(rand.Text()), 100)
	file, err := c.Create(dir, name, nfsclient.Settings{}, true)
	if err == unix.EROFS {
		p.findings = append(p.findings, finding.Skip("write", errors.New("the export is read-only")))
		return false
	}
	if err == nil {
		defer func() { _ = c.Remove(dir, name) }() // at worst a small file is left
		p.began = time.Now()
		_, err = c.Write(file, data, 0, true)
	}
	if !p.step("write", err, "if the volume is full, grow the claim or delete data; "+
		"if root is squashed, name a directory that anyone may write to") {
		return false
	}
	got := make([]byte, len(data))
	if _, err = c.Read(file, got, 0); err == nil && !bytes.Equal(got, data) {
		err = errors.New("the data differs from what was written")
	}
	p.step("read", err, "look at the server's log, and at its disk")
	p.step("lock", tryLocks(c, file, name), "look at the server's log; its disk may be full")
	p.findings = append(p.findings, checkVersion4(c, file, name))
	return true
}

func tryLocks(c *nfsclient.Client, file nfsclient.Handle, client string) error {
	first := nfsclient.Lock{Client: client, Owner: 1, Exclusive: true}
	second := nfsclient.Lock{Client: client, Owner: 2, Exclusive: true}
	err := c.Lock(file, first, false)
	if err == nil && c.TestLock(file, second) != unix.EAGAIN {
		err = errors.New("a second owner was not kept out")
	}
	return errors.Join(err, c.Unlock(file, first))
}

// checkVersion4 locks a file in a session. It leaves the session to its lease, as closing it would close c.
func checkVersion4(c *nfsclient.Client, file nfsclient.Handle, client string) finding.Finding {
	const check = "NFSv4"
	c, err := c.Version41(client)
	if err != nil {
		return finding.Skip(check, err)
	}
	if err := tryLocks(c, file, client); err != nil {
		return finding.Fail(check, err.Error(), "look at the server's log; its disk may be full")
	}
	return finding.Pass(check, "a session and a lock, through the one port")
}

func checkLockPorts(ctx context.Context, host string) finding.Finding {
	const check = "lock ports"
	port, err := reachLockManager(ctx, host)
	if err != nil {
		return finding.Warn(check, fmt.Sprintf("a kernel's NFSv3 locks would hang: %v", err),
			"open the server's ports 111 and 32803, or mount with vers=4.2")
	}
	return finding.Pass(check, "port 111 leads to port %d", port)
}

// reachLockManager follows the way that a kernel takes, and returns the port at its end.
func reachLockManager(ctx context.Context, host string) (int, error) {
	mapper, err := nfsclient.Dial(ctx, net.JoinHostPort(host, strconv.Itoa(protocol.PortmapPort)), serverTimeout)
	if err != nil {
		return 0, err
	}
	defer mapper.Close()
	port, err := mapper.LockPort()
	if err != nil {
		return 0, err
	} else if port == 0 {
		return 0, errors.New("the port mapper there knows no lock manager")
	}
	manager, err := nfsclient.Dial(ctx, net.JoinHostPort(host, strconv.Itoa(port)), serverTimeout)
	if err != nil {
		return 0, err
	}
	manager.Close()
	return port, nil
}
