//go:build linux

package statd

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/statefile"
)

const (
	registerFormat = 1
	// maxServers bounds the servers that are greeted. The first lock on another is refused.
	maxServers = 1024
)

// A register maps servers to starts of this machine, in a file.
type register struct {
	path string

	mu            sync.Mutex
	startByServer map[string]string
}

func openRegister(dir, name string) (*register, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	r := &register{path: filepath.Join(dir, name), startByServer: map[string]string{}}
	saved, err := statefile.Load[map[string]string](r.path, registerFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	maps.Copy(r.startByServer, saved)
	return r, nil
}

// get returns a server's start, or "" if it has none.
func (r *register) get(server string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.startByServer[server]
}

func (r *register) servers() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.startByServer))
}

// set records a server's start, or forgets the server if start is "".
func (r *register) set(server, start string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.startByServer[server] == start {
		return nil
	}
	next := maps.Clone(r.startByServer)
	next[server] = start
	if start == "" {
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
