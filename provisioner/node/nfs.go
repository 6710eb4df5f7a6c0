//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
)

// A source is an export, with the options to mount it.
type source struct{ server, path, options string }

func (s source) is(m *mountinfo.Info) bool { return strings.HasSuffix(m.Source, ":"+s.path) }

// mountedAt returns the mount on a directory, or nil, without touching it.
func mountedAt(dir string) (*mountinfo.Info, error) {
	// By its end, as kubelet's directory may be behind a symlink.
	tail := dir[strings.LastIndex(dir, "/plugins/"):]
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !strings.HasSuffix(m.Mountpoint, tail), false
	})
	if len(mounts) == 0 {
		return nil, err
	}
	return mounts[0], nil
}

// notForKernel are the options that mount(8) and mount.nfs keep to themselves.
var notForKernel = []string{"noatime", "nodiratime", "relatime", "strictatime", "nosuid", "nodev", "noexec", "defaults", "_netdev", "nofail", "bg", "fg"}

func (s source) mount(ctx context.Context, dir string) error {
	options := slices.DeleteFunc(mountopt.Split(s.options), func(o string) bool { return slices.Contains(notForKernel, o) })
	if mountopt.Value(options, "addr") == "" {
		addrs, err := net.DefaultResolver.LookupHost(ctx, s.server)
		if err != nil {
			return fmt.Errorf("find the server: %w", err)
		}
		options = append(options, "addr="+addrs[0])
	}
	host, _ := strings.CutSuffix(net.JoinHostPort(s.server, ""), ":")
	switch err := unix.Mount(host+":"+s.path, dir, "nfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, strings.Join(options, ",")); err {
	case nil:
		return nil
	case unix.ENODEV:
		return errors.New("this node's kernel has no NFS client; run modprobe nfs on the host")
	case unix.EPERM:
		return errors.New("the kernel refuses NFS mounts here; a rootless container engine cannot make them, so use a rootful one")
	case unix.ENOENT:
		return fmt.Errorf("the server at %s no longer has this attachment; delete the pod", s.server)
	case unix.EINVAL:
		return fmt.Errorf("the kernel refuses the mount options %s; correct the class's", strings.Join(options, ","))
	default:
		return fmt.Errorf("mount from the server at %s: %w; run nestfs doctor", s.server, err)
	}
}

// Unmount frees this node's mounts of a server that will not come back, and
// returns them. Programs that wait on them get errors, and unwritten data is lost.
func Unmount(ctx context.Context, server string) ([]string, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.FSType != "nfs" || serverOf(m) != server, false
	})
	if err != nil {
		return nil, err
	}
	var freed []string
	for _, m := range slices.Backward(mounts) {
		// Each forced unmount fails only the calls that are waiting just then,
		// and only while the mount is still in place. Holding it open keeps it
		// so until a pod's own mount of it has had time to go.
		if held, err := unix.Open(m.Mountpoint, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			abortCalls(ctx, m.Mountpoint)
			unix.Close(held)
		}
		if err := unix.Unmount(m.Mountpoint, unix.MNT_FORCE|unix.MNT_DETACH); err != nil && err != unix.EINVAL && err != unix.ENOENT {
			return freed, fmt.Errorf("unmount %s: %w", m.Mountpoint, err)
		}
		freed = append(freed, m.Mountpoint)
	}
	return freed, nil
}

// abortFor is how long a mount's calls are failed as they come.
const abortFor = 10 * time.Second

func abortCalls(ctx context.Context, dir string) {
	for end := time.Now().Add(abortFor); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if unix.Unmount(dir, unix.MNT_FORCE) != unix.EBUSY {
			return
		}
	}
}
