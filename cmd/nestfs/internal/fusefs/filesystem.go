//go:build linux

package fusefs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// A fileSystem answers the kernel's requests. Those that it has no method for get ENOSYS.
type fileSystem struct {
	fuse.RawFileSystem
	client   *hardclient.Client
	kernel   *fuse.Server
	warn     func(string)
	requests requests
	// hiddenPrefix begins the names of the open files that this mount has unlinked.
	hiddenPrefix string

	// running ends when the mount stops taking writes and locks.
	running    context.Context
	endRunning context.CancelCauseFunc
	// writing is shared by each write, so that none is accepted behind the last flush.
	writing sync.RWMutex
	// notifying is shared by each notice about pages. The process could not exit during one.
	notifying sync.RWMutex

	mu sync.Mutex
	nodes
	lastNumber uint64 // of a handle, a listing or a hidden name
	handles    map[uint64]*handle
	listings   map[uint64]*listing
	retries    map[uint32]*retry // by thread
}

func newFileSystem(
	ctx context.Context, client *hardclient.Client, root nfsclient.Handle, warn func(string),
) (*fileSystem, error) {
	askedAt := now()
	attr, err := client.As(ctx, hardclient.User{}).GetAttr(root)
	if err != nil {
		return nil, err
	}
	if attr.Type != gonfs.FileTypeDirectory {
		return nil, errors.New("that is not a directory, and links are not followed; name a directory")
	}
	fs := &fileSystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), client: client, warn: warn,
		hiddenPrefix: fmt.Sprintf(".nfs%016x", rand.Uint64()),
		handles:      map[uint64]*handle{}, listings: map[uint64]*listing{}, retries: map[uint32]*retry{},
	}
	fs.running, fs.endRunning = context.WithCancelCause(context.Background())
	fs.nodes.init(root).learn(attr, askedAt)
	return fs, nil
}

func (fs *fileSystem) locked(do func()) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	do()
}

// nextNumber is called with mu held.
func (fs *fileSystem) nextNumber() uint64 {
	fs.lastNumber++
	return fs.lastNumber
}

func (fs *fileSystem) node(id uint64) *node {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.use(id)
}

func (fs *fileSystem) openHandles() []*handle {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return slices.Collect(maps.Values(fs.handles))
}

// stop refuses further writes and locks, and releases every handle.
func (fs *fileSystem) stop() (failure error) {
	fs.writing.Lock()
	fs.endRunning(syscall.ENOTCONN)
	fs.writing.Unlock()
	for _, h := range fs.openHandles() {
		if err := fs.release(h); err != nil {
			failure = fmt.Errorf("some of what was written is lost: %w", err)
		}
	}
	return failure
}

func (fs *fileSystem) StatFs(cancel <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	const block, maxName = 4096, 255
	r := fs.begin(cancel, in)
	defer r.end()
	s, err := r.as().FSStat(fs.node(fuse.FUSE_ROOT_ID).handle)
	*out = fuse.StatfsOut{
		Blocks: s.TotalSize / block, Bfree: s.FreeSize / block, Bavail: s.AvailableSize / block,
		Files: s.TotalFiles, Ffree: s.FreeFiles, Bsize: block, Frsize: block, NameLen: maxName,
	}
	return r.statusOf(err)
}
