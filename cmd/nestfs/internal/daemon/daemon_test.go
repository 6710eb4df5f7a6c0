//go:build linux

package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestATakenPortEndsTheStartOnlyIfItWasAskedFor(t *testing.T) {
	listen := func() (net.Listener, uint16) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must.OK(t, err)
		return l, l.Addr().(*net.TCPAddr).AddrPort().Port()
	}
	busy, taken := listen()
	defer busy.Close()
	spare, free := listen()
	must.OK(t, spare.Close())
	o := Options{Dir: t.TempDir(), HTTPAddr: "off", Durability: "strict", NFSPort: free, MountPort: taken}
	var logged strings.Builder
	log, out := slog.New(slog.NewTextHandler(&logged, nil)), &strings.Builder{}

	o.Given = given("dir", "mount-port")
	err := Run(t.Context(), &o, log, out)
	if !errors.Is(err, syscall.EADDRINUSE) || logged.Len()+out.Len() > 0 {
		t.Fatalf("%v, and the log has %q", err, &logged)
	}

	o.Given = given("dir")
	stopped, stop := context.WithCancel(t.Context())
	stop()
	must.OK(t, Run(stopped, &o, log, out))
	if !strings.Contains(out.String(), fmt.Sprint("vers=3,tcp,port=", free)) {
		t.Errorf("it printed %q", out)
	}
	if !strings.Contains(logged.String(), "choose another with --mount-port") {
		t.Errorf("it logged %q", &logged)
	}
}
