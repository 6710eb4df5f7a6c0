//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

// leaveLocks leaves a journal in a data directory, with a lock for each client.
func leaveLocks(t *testing.T, dir string, clients ...string) {
	s, err := nfsserver.Open(nfsserver.Config{Dir: dir})
	must.OK(t, err)
	v, err := s.OpenVolume(nfsserver.VolumeConfig{})
	must.OK(t, err)
	must.OK(t, v.Export("/", nfsserver.ExportOptions{}))
	port, err := s.Listen(nfsserver.NFS, "127.0.0.1", 0)
	must.OK(t, err)
	c, err := nfsclient.Dial(t.Context(), fmt.Sprint("127.0.0.1:", port), 0)
	must.OK(t, err)
	root, err := c.Mount("/")
	must.OK(t, err)
	for _, client := range clients {
		must.OK(t, c.Lock(root, nfsclient.Lock{Client: client}, false))
	}
	must.OK(t, c.Close())
	must.OK(t, s.Shutdown(t.Context()))
}

func TestAStartThatFailsDoesNotHideADamagedJournal(t *testing.T) {
	s := server{t.TempDir(), freePort(t), "127.0.0.1:" + freePort(t)}
	leaveLocks(t, s.dir, "first", "second")
	path := filepath.Join(s.dir, nfsserver.DefaultStateDir, "locks.journal")
	journal, err := os.ReadFile(path)
	must.OK(t, err)
	must.OK(t, os.WriteFile(path, bytes.ReplaceAll(journal, []byte("first"), []byte("fir5t")), 0o600))

	busy, err := net.Listen("tcp", "127.0.0.1:"+s.port)
	must.OK(t, err)
	args := append(onePort[:4:4], "--dir", s.dir, "--http-addr", s.web, "--listen=127.0.0.1", "--nfs-port", s.port)
	out, _ := command(args...).CombinedOutput() // judged by what it says
	contains(t, string(out), "choose another with --nfs-port", "the lock journal is damaged")
	must.OK(t, busy.Close())
	s.run(t, command(args...), "the lock journal is damaged")
}
