//go:build linux

package statd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
	"github.com/nestfs/nestfs/nfsserver/statefile"
)

const (
	registerFormat = 1
	maxServers     = 1024
	// notifyFor is how long after a start we go on trying a server that is down.
	notifyFor = 24 * time.Hour
)

// A register remembers in which start of this machine each server was last
// used. A server is told of a restart before the first new lock goes to it and
// never after. If the machine's own statd has let new locks go first, the
// uptime in the notice spares them.
type register struct {
	path    string
	start   string
	log     *slog.Logger
	notices singleflight.Group

	mu            sync.Mutex
	startByServer map[string]string
}

func openRegister(stateDir, runDir string, log *slog.Logger) (*register, error) {
	if err := errors.Join(os.MkdirAll(stateDir, 0o700), os.MkdirAll(runDir, 0o700)); err != nil {
		return nil, err
	}
	start, err := startID(filepath.Join(runDir, "start"))
	if err != nil {
		return nil, fmt.Errorf("identify this start of the node: %w", err)
	}
	r := &register{path: filepath.Join(stateDir, "servers.json"), start: start, log: log, startByServer: map[string]string{}}
	saved, err := statefile.Load[map[string]string](r.path, registerFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	maps.Copy(r.startByServer, saved)
	return r, nil
}

// monitor is called before the kernel takes its first lock on a server.
func (r *register) monitor(ctx context.Context, server string) error {
	err := r.notify(ctx, server)
	// The server may be restarting too, and the kernel would fail the lock.
	for deadline := time.Now().Add(time.Minute); err != nil && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(time.Second)
		err = r.notify(ctx, server)
	}
	if err == nil {
		err = r.set(server, r.start)
	}
	if err != nil {
		r.log.Warn("refused a lock, as the server may still hold this node's old ones", "server", server, "error", err)
	}
	return err
}

// notifyAll tells each server of an earlier start, until all have heard.
func (r *register) notifyAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, notifyFor)
	defer cancel()
	r.mu.Lock()
	servers := maps.Clone(r.startByServer)
	r.mu.Unlock()
	var wg sync.WaitGroup
	for server := range servers {
		wg.Go(func() {
			for pause := time.Second; r.notify(ctx, server) != nil; pause = min(2*pause, 15*time.Second) {
				select {
				case <-ctx.Done():
					return
				case <-time.After(pause):
				}
			}
		})
	}
	wg.Wait()
}

// notify tells a server of the restart, if it has yet to hear.
func (r *register) notify(ctx context.Context, server string) error {
	_, err, _ := r.notices.Do(server, func() (any, error) {
		r.mu.Lock()
		start, known := r.startByServer[server]
		r.mu.Unlock()
		if !known || start == r.start {
			return nil, nil
		}
		if err := sendNotice(ctx, server); err != nil {
			return nil, err
		}
		r.log.Info("told a server that this node has restarted", "server", server)
		return nil, r.set(server, "")
	})
	return err
}

func sendNotice(ctx context.Context, server string) error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	monitor, err := dialMonitor(ctx, server)
	if err != nil {
		return err
	}
	defer monitor.Close()
	up, err := uptime()
	if err != nil {
		return err
	}
	return nsm.Notify(monitor, name, uint32(time.Now().Unix())|1, up)
}

// set records a server's start, or forgets the server if start is "".
func (r *register) set(server, start string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.startByServer[server] == start {
		return nil
	}
	next := maps.Clone(r.startByServer)
	if next[server] = start; start == "" {
		delete(next, server)
	}
	if len(next) > maxServers {
		return fmt.Errorf("%s lists %d servers already; remove it to start afresh", r.path, maxServers)
	}
	err := statefile.Save(r.path, registerFormat, next)
	if err == nil {
		r.startByServer = next
	}
	return err
}
