//go:build linux

package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nestfs/nestfs/nfsserver"
)

const (
	// maxOpenings commands can have a volume open at once. Another gets an error.
	maxOpenings = 32
	minToken    = 26
)

var errTooManyOpenings = fmt.Errorf("%d commands have volumes open on this server; wait for one to end", maxOpenings)

// An opener turns a request's connection into one that speaks NFS, and exports a volume for as long as that lasts.
// Between a command's connections it keeps nothing: no export, no loan, and no place among the openings.
// The command's opens and locks wait for it under its NFSv4 lease.
type opener struct {
	server  *nfsserver.Server
	volumes Volumes
	log     *slog.Logger

	mu      sync.Mutex
	byToken map[string]*opening
}

type opening struct {
	stop  context.CancelFunc
	ended chan struct{}
}

func (o *opener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch err := o.serve(w, r); {
	case errors.Is(err, errTooManyOpenings), errors.Is(err, context.Canceled):
		http.Error(w, err.Error(), http.StatusServiceUnavailable) // a mount that comes back must not give up
	case err != nil:
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

// serve returns an error only while the connection still speaks HTTP.
func (o *opener) serve(w http.ResponseWriter, r *http.Request) error {
	token := r.FormValue("token")
	control := http.NewResponseController(w)
	deadline := time.Now().Add(openTimeout)
	if err := errors.Join(control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	leave, err := o.enter(ctx, token, stop)
	if err != nil {
		return err
	}
	defer leave()
	lend := o.volumes.Lend
	if r.FormValue("instant") == "true" {
		lend = o.volumes.LendCopy
	}
	loan, err := lend(ctx, r.FormValue("volume"))
	if err != nil {
		return err
	}
	defer loan.Return()
	opened := Opened{
		Path: "/open/" + token, SharesLocks: true, OnlyVersion3: !o.server.ServesNFS4(),
		Image: loan.Image, ImageSize: loan.ImageSize,
	}
	terms := nfsserver.ExportOptions{ReadOnly: r.FormValue("readOnly") == "true", NoRootSquash: true, Local: true}
	if err := loan.Volume.Export(opened.Path, terms); err != nil {
		return err
	}
	defer loan.Volume.Suspend(opened.Path)

	conn, _, err := control.Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	context.AfterFunc(ctx, func() { conn.Close() })
	o.log.Info("an operator opened a volume", "volume", loan.Volume.Name(), "readOnly", terms.ReadOnly)
	text, _ := json.Marshal(opened) // it always encodes
	_, err = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\n%s: %s\r\n\r\n", openedHeader, text)
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if local, isLocal := conn.(*net.UnixConn); isLocal && err == nil {
		o.server.ServeLocal(local)
	}
	return nil
}

// enter takes a token. A command that comes again has lost its old connection,
// which we may not have noticed, so that one is ended first.
func (o *opener) enter(ctx context.Context, token string, stop context.CancelFunc) (leave func(), err error) {
	if len(token) < minToken || strings.ContainsAny(token, "/.") {
		return nil, errors.New("the token must be a long random word")
	}
	for {
		o.mu.Lock()
		old, count := o.byToken[token], len(o.byToken)
		if old == nil && count < maxOpenings {
			defer o.mu.Unlock()
			return o.add(token, stop), nil
		}
		o.mu.Unlock()
		if old == nil {
			return nil, errTooManyOpenings
		}
		old.stop()
		select {
		case <-old.ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (o *opener) add(token string, stop context.CancelFunc) (remove func()) {
	added := &opening{stop, make(chan struct{})}
	o.byToken[token] = added
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.byToken, token)
		close(added.ended)
	}
}
