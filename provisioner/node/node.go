//go:build linux

// Package node is the agent that runs on each node. It serves Block and Filesystem
// volumes to kubelet, as CSI drivers that need no sidecar, stands in for the daemons
// that locks need, helps mounts follow a server to its new pod, and sees to it that a
// node which is a container can die. All that it knows about volumes it reads
// from the kernel.
package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/nestfs/nestfs/nfsserver/statd"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

// Config describes an agent. NodeName and KubeletDir are required.
type Config struct {
	// NodeName is the Node's name, which need not be the host's.
	NodeName string
	// KubeletDir is kubelet's root, at the same path for us as for kubelet.
	KubeletDir string
	// RunDir, if not empty, turns on the stand-in for statd and the notices of the
	// node's restarts. With NoticesOnly it turns on only those. See [statd.Config].
	RunDir      string
	NoticesOnly bool
	// Lifeline makes the node's NFS calls fail once the node has died, if it is a
	// container. Without it, such a node can hang its host's kernel.
	Lifeline bool
	// DaemonSet, if not empty, names the agent's own, in Namespace. An agent that
	// finds it gone as it stops removes the lifeline.
	DaemonSet string
	// Client, if not nil, is used to report to doctor, in a Lease in Namespace.
	Client    kubernetes.Interface
	Namespace string
	Version   string
	// Logger is slog.Default() by default.
	Logger *slog.Logger
}

// Run serves until ctx ends. Volumes that are in use stay so.
func Run(ctx context.Context, c Config) error {
	log := cmp.Or(c.Logger, slog.Default())
	registry := filepath.Join(c.KubeletDir, registryDir)
	if _, err := os.Stat(registry); err != nil {
		return fmt.Errorf("%s is not kubelet's directory (%w); "+
			"set the chart's node.kubeletDir to kubelet's --root-dir",
			c.KubeletDir, err)
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	// When a node is killed, ours may be the last copy of its NFS mounts. Ending those
	// calls the port mapper, which is us, and would wait minutes for an answer. With
	// the namespace open as a file, the kernel closes our sockets first.
	ownMounts, err := os.Open("/proc/self/ns/mnt")
	if err != nil {
		return err
	}
	defer ownMounts.Close()
	home := filepath.Join(c.KubeletDir, "plugins", names.BlockDriver)
	// Not in kubelet's staging directory, which it empties without looking for mounts.
	volumes := &blockVolumes{
		mountDir:  filepath.Join(c.KubeletDir, names.StagingDir),
		suffix:    names.ImageSuffix(c.NodeName),
		log:       log,
		published: make(chan struct{}, 1),
	}
	if err := os.MkdirAll(volumes.mountDir, 0o750); err != nil {
		return err
	}
	statdDir := filepath.Join(home, "statd")
	key, err := statd.PublicKey(statdDir)
	if err != nil {
		return fmt.Errorf("load the node's key: %w", err)
	}
	keeper := &lineKeeper{config: c, log: log}
	keeper.setUp(registry)
	volumes.line = keeper.line

	group, ctx := errgroup.WithContext(ctx)
	for _, d := range []driver{
		{names.BlockDriver, c.Version, newBlockService(volumes, hostname)},
		{names.FileDriver, c.Version, newFileService(names.FileNodeID(hostname, key), log)},
	} {
		group.Go(func() error { return d.serve(ctx, c.KubeletDir, log) })
	}
	go volumes.sweep(ctx)
	go forgetStaleConnections(ctx, log)
	if keeper.isOn() {
		loops := &loopKeeper{volumes: volumes, kubeletDir: c.KubeletDir}
		go loops.run(ctx)
		group.Go(func() error {
			keeper.run(ctx)
			return nil
		})
	}
	if c.RunDir != "" {
		group.Go(func() error {
			return statd.Run(ctx, statd.Config{
				StateDir:    statdDir,
				RunDir:      c.RunDir,
				NoticesOnly: c.NoticesOnly,
				Servers:     (&serverFinder{config: c}).find,
				Logger:      log,
			})
		})
	}
	if c.Client != nil {
		group.Go(func() error {
			report(ctx, c, keeper, log)
			return nil
		})
	}
	return group.Wait()
}
