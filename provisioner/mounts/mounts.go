//go:build linux

// Package mounts watches a node's NFS mounts, whoever made them. It says which servers
// they use, and keeps them from hanging when such a server moves or goes.
package mounts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
)

func nfsMounts() ([]*mountinfo.Info, error) {
	return mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(m.FSType, "nfs") || serverOf(m) == "", false
	})
}

func serverOf(m *mountinfo.Info) string { return mountopt.Value(mountopt.Split(m.VFSOptions), "addr") }

// LockServers returns the servers that the node has mounted with the locks of version 3.
func LockServers() []string {
	mounts, _ := nfsMounts() // the caller asks again
	return lockServersOf(mounts)
}

func lockServersOf(mounts []*mountinfo.Info) (addresses []string) {
	for _, m := range mounts {
		options := mountopt.Split(m.VFSOptions)
		if mountopt.Value(options, "vers") == "3" && mountopt.Value(options, "lock") != "nolock" {
			addresses = append(addresses, serverOf(m))
		}
	}
	return addresses
}

// Unmount frees this node's mounts of a server that will not come back, and
// returns them. Programs that wait on them get errors, and unwritten data is lost.
func Unmount(ctx context.Context, server string) ([]string, error) {
	mounts, err := nfsMounts()
	if err != nil {
		return nil, err
	}
	mounts = slices.DeleteFunc(mounts, func(m *mountinfo.Info) bool { return serverOf(m) != server })
	var freed []string
	for _, m := range slices.Backward(mounts) {
		// Each forced unmount fails only the calls that are waiting just then,
		// and only while the mount is still in place. Holding it open keeps it
		// so until a pod's own mount of it has had time to go.
		if held, err := unix.Open(m.Mountpoint, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			abortCalls(ctx, m.Mountpoint)
			unix.Close(held)
		}
		err := unix.Unmount(m.Mountpoint, unix.MNT_FORCE|unix.MNT_DETACH)
		if err != nil && err != unix.EINVAL && err != unix.ENOENT {
			return freed, fmt.Errorf("unmount %s: %w", m.Mountpoint, err)
		}
		freed = append(freed, m.Mountpoint)
	}
	return freed, nil
}

// abortCalls fails a mount's calls as they come, until it is unused or ten seconds have passed.
func abortCalls(ctx context.Context, dir string) {
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 10*time.Second, true,
		func(context.Context) (bool, error) { return unix.Unmount(dir, unix.MNT_FORCE) != unix.EBUSY, nil })
}

// Reconnect makes the kernel open a connection to each server that it has none to.
// The agent calls it as it stops, because the node may be stopping too, and a
// dead node's last writes can only leave by a connection that is open already.
func Reconnect() {
	var wg sync.WaitGroup
	asked := map[string]bool{}
	mounts, _ := nfsMounts() // an agent that is stopping can do no more
	for _, m := range mounts {
		if server := serverOf(m); !asked[server] {
			asked[server] = true
			wg.Go(func() { _ = unix.Statfs(m.Mountpoint, &unix.Statfs_t{}) }) // any answer will do
		}
	}
	answered := make(chan struct{})
	go func() {
		wg.Wait()
		close(answered)
	}()
	select {
	case <-answered:
	case <-time.After(2 * time.Second):
	}
}
