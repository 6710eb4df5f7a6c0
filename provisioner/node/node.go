//go:build linux

// Package node is the agent that runs on each node. It only joins and runs its parts: the CSI drivers,
// the stand-in for the daemons that locks need, the lifeline, the care of mounts and the report to doctor.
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
	"github.com/nestfs/nestfs/provisioner/internal/csidriver"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/mounts"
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
	c.Logger = cmp.Or(c.Logger, slog.Default())
	registry := filepath.Join(c.KubeletDir, csidriver.RegistryDir)
	if _, err := os.Stat(registry); err != nil {
		return fmt.Errorf("%s is not kubelet's directory (%w); "+
			"set the chart's node.kubeletDir to kubelet's --root-dir",
			c.KubeletDir, err)
	}
	// When a node is killed, ours may be the last copy of its NFS mounts. Ending those
	// calls the port mapper, which is us, and would wait minutes for an answer. With
	// the namespace open as a file, the kernel closes our sockets first.
	ownMounts, err := os.Open("/proc/self/ns/mnt")
	if err != nil {
		return err
	}
	defer ownMounts.Close()
	statdDir := filepath.Join(c.KubeletDir, "plugins", names.BlockDriver, "statd")
	key, err := statd.PublicKey(statdDir)
	if err != nil {
		return fmt.Errorf("load the node's key: %w", err)
	}
	keeper := &lineKeeper{config: c}
	keeper.setUp(registry)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return csidriver.Run(ctx, csidriver.Config{
			NodeName: c.NodeName, KubeletDir: c.KubeletDir, Version: c.Version,
			Key: key, Line: keeper.line, TieLoops: keeper.isOn(), Log: c.Logger,
		})
	})
	go mounts.ForgetStaleConnections(ctx, c.Logger)
	if c.RunDir != "" {
		group.Go(func() error {
			return statd.Run(ctx, statd.Config{
				StateDir:    statdDir,
				RunDir:      c.RunDir,
				NoticesOnly: c.NoticesOnly,
				Servers:     (&serverFinder{config: c}).find,
				Logger:      c.Logger,
			})
		})
	}
	if c.Client != nil {
		go report(ctx, c, keeper)
	}
	if keeper.isOn() {
		keeper.run(ctx)
	}
	return group.Wait()
}
