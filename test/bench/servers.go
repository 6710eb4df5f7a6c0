//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/rig"
)

// user is who the calls are from. For anyone but root, a server has more to do.
const user = 1000

// content is what the file "data" holds, and what every read is checked against.
var content = func() []byte {
	data := make([]byte, 64<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return data
}()

// populate makes the files that the workloads use.
func populate(dir string) string {
	makeOpenDir(dir + "/work")
	check(os.WriteFile(dir+"/data", content, 0o644))
	makeFiles(dir+"/5000", 5000)
	unix.Sync()
	return dir
}

// makeOpenDir makes a directory that anyone may change, and returns it.
func makeOpenDir(dir string) string {
	check(os.MkdirAll(dir, 0o777))
	return dir
}

func dropCaches() {
	if *cold {
		unix.Sync()
		check(os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0))
	}
}

func fileName(i int) string { return fmt.Sprintf("file-%07d", i) }

func makeFiles(dir string, n int) {
	makeOpenDir(dir)
	for i := range n {
		check(unix.Mknod(filepath.Join(dir, fileName(i)), unix.S_IFREG|0o644, 0))
	}
}

// A server is either contender, running.
type server struct {
	dir, addr, url string
	lockAddr       string // in version 3
	root           nfsclient.Handle
	pid            int
	startup        time.Duration
	// root4 is the root's path in version 4, which dial speaks if version4 is set.
	root4    string
	version4 bool
	// Only nestfs as a command has stop, which is graceful.
	kill, stop func()
}

func startNestfs(dir string, flags ...string) *server { return startBinary("", dir, flags...) }

func startBinary(binary, dir string, flags ...string) *server {
	process := &rig.Server{Binary: binary, Dir: dir, Args: append(flags, "--size=100Gi")}
	began := time.Now()
	check(process.Start())
	s := &server{dir: dir, addr: process.Addr(), root4: "/", pid: process.PID(), kill: process.Kill}
	s.lockAddr = s.addr
	s.stop = func() { check(process.Stop()) }
	c := s.dial()
	defer c.Close()
	s.root = must(c.Mount("/"))
	s.startup = time.Since(began)
	s.url = fmt.Sprintf("nfs://127.0.0.1/%%s?nfsport=%d&mountport=%[1]d", process.Port)
	return s
}

func startGanesha(dir string) *server {
	began := time.Now()
	g := must(rig.StartGanesha(dir, dir))
	s := &server{dir: dir, addr: g.NFS, root4: "/e", startup: time.Since(began), kill: g.Stop}
	s.lockAddr = "127.0.0.1:12047"
	s.url = "nfs://127.0.0.1" + dir + "/%s?nfsport=12049&mountport=12048"
	s.root, s.pid = must(g.Root(dir)), must(g.PID())
	return s
}

func (s *server) dial() *nfsclient.Client { return s.dialAt(s.addr) }

func (s *server) dialAt(addr string) *nfsclient.Client {
	c := must(nfsclient.Dial(context.Background(), addr, 0))
	if s.version4 {
		c = must(c.Version41(fmt.Sprint("bench-", rand.Uint64())))
	}
	return c.As(user, user)
}

// inVersion4 returns the same server, for calls in NFSv4.1.
func (s server) inVersion4() *server {
	s.version4 = true
	c := s.dial()
	defer c.Close()
	s.root = must(c.Mount(s.root4))
	return &s
}

func (s *server) find(c *nfsclient.Client, name string) nfsclient.Handle {
	h, _, err := c.Lookup(s.root, name)
	check(err)
	return h
}

func (s *server) memory(field string) int64 { return must(rig.Memory(s.pid, field)) }

// cpu returns the processor time that the server has used, in the kernel too.
func (s *server) cpu() time.Duration {
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.pid))))
	var user, system int64 // in hundredths of a second
	must(fmt.Sscan(strings.Join(strings.Fields(stat[strings.LastIndex(stat, ")"):])[12:14], " "), &user, &system))
	return time.Duration(user+system) * 10 * time.Millisecond
}
