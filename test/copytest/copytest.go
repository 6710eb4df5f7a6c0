//go:build linux

// Package copytest has the trees, servers and checks that the tests of copying share.
package copytest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/test/must"
)

// A Server is a standalone server on loopback, in the test's own process.
type Server struct {
	Dir, Port string
	t         *testing.T
	options   Options
	running   *nfsserver.Server
}

// Options say how a server differs from the default. Its Dir is a new one by default.
type Options struct {
	Dir    string
	Size   int64
	NoNFS4 bool
	// Path is the export's, and "/" by default.
	Path string
}

// Serve runs a server until the test ends.
func Serve(t *testing.T, o Options) *Server {
	s := &Server{Dir: cmp.Or(o.Dir, t.TempDir()), t: t, options: o}
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *Server) start() {
	config := nfsserver.Config{Dir: s.Dir, NoNFS4: s.options.NoNFS4, Logger: slog.New(slog.DiscardHandler)}
	s.running = must.Get(nfsserver.Open(config))(s.t)
	v := must.Get(s.running.OpenVolume(nfsserver.VolumeConfig{Limit: s.options.Size}))(s.t)
	must.OK(s.t, v.Export(cmp.Or(s.options.Path, "/"), nfsserver.ExportOptions{}))
	port := must.Get(strconv.Atoi(cmp.Or(s.Port, "0")))(s.t)
	s.Port = fmt.Sprint(must.Get(s.running.Listen(nfsserver.NFS, "127.0.0.1", port))(s.t))
}

func (s *Server) stop() { must.OK(s.t, s.running.Shutdown(context.Background())) }

// Restart shows at once what was changed directly in Dir. A listing would take a second to show it.
func (s *Server) Restart() {
	s.stop()
	s.start()
}

// URL names a path on the server.
func (s *Server) URL(path string) string { return "nfs://127.0.0.1:" + s.Port + "/" + path }

// A Copier copies between two sides, as cp names them. In and out are the streams of the side -.
type Copier func(ctx context.Context, from, to string, in io.Reader, out io.Writer, warn func(string)) error

// Try returns what a copy wrote to its stream, its warnings, and how it ended.
func (c Copier) Try(t *testing.T, input []byte, from, to string) (output []byte, said string, err error) {
	var out bytes.Buffer
	var mu sync.Mutex
	var warnings string
	err = c(t.Context(), from, to, bytes.NewReader(input), &out, func(loss string) {
		mu.Lock()
		defer mu.Unlock()
		warnings += loss + "\n"
	})
	mu.Lock()
	defer mu.Unlock()
	return out.Bytes(), warnings, err
}

// Succeeds returns a copy's warnings.
func (c Copier) Succeeds(t *testing.T, from, to string) string {
	t.Helper()
	_, said, err := c.Try(t, nil, from, to)
	must.OK(t, err)
	return said
}

// Pipe returns what a copy that succeeds writes to its stream.
func (c Copier) Pipe(t *testing.T, input []byte, from, to string) []byte {
	t.Helper()
	output, _, err := c.Try(t, input, from, to)
	must.OK(t, err)
	return output
}

// Refuses checks that a copy fails for a reason, and says nothing else.
func (c Copier) Refuses(t *testing.T, input []byte, want, from, to string) {
	t.Helper()
	_, said, err := c.Try(t, input, from, to)
	// A server that a test keeps to version 3 also draws a warning.
	if err == nil || strings.Count(said, "\n") != strings.Count(said, "NFSv4.2 is off") {
		t.Fatalf("%s to %s did not just fail: %v\n%s", from, to, err, said)
	}
	must.Contains(t, err.Error(), want)
}

// Pipe runs a command with some input, and returns its output.
func Pipe(t *testing.T, input []byte, cmd *exec.Cmd) []byte {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &complaints)
	}
	return out
}
