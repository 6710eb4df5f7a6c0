//go:build linux

package node

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/lifeline"
	"github.com/nestfs/nestfs/provisioner/mounts"
)

const (
	// mendPeriod is how soon a lifeline that something else has damaged is put right.
	mendPeriod = 5 * time.Second
	// apiTimeout bounds a question to the API server, which may be dying with this node.
	apiTimeout = 5 * time.Second
)

// A lineKeeper keeps the node's lifeline as the configuration wants it.
type lineKeeper struct {
	config Config
	// line is nil if the node can have none.
	line *lifeline.Line
	// trouble says why the line does not work, or is nil.
	trouble atomic.Pointer[error]
}

// setUp puts the line in place or takes it away, and returns when that is done.
func (k *lineKeeper) setUp(landmark string) {
	var err error
	k.line, err = lifeline.Find(landmark)
	switch {
	case errors.Is(err, lifeline.ErrNotNested):
	case k.config.Lifeline && err != nil:
		k.note(err)
	case k.config.Lifeline:
		k.note(k.line.Ensure())
	case err == nil:
		k.remove()
	}
}

func (k *lineKeeper) isOn() bool { return k.config.Lifeline && k.line != nil }

// run mends the line until ctx ends, and then removes it if nestfs has been uninstalled.
func (k *lineKeeper) run(ctx context.Context) {
	k.config.Logger.Info("keeping a lifeline, so that this node's NFS calls fail once it has died")
	var sawDaemonSet, answered bool
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		k.note(k.line.Ensure())
		if !answered {
			err := k.getDaemonSet(ctx)
			sawDaemonSet = err == nil
			answered = err == nil || apierrors.IsForbidden(err)
		}
	}, mendPeriod)
	mounts.Reconnect()
	if k.isUninstalled(context.WithoutCancel(ctx), sawDaemonSet) {
		k.config.Logger.Info("removing the lifeline, as the agent has been uninstalled")
		k.remove()
	}
}

// isUninstalled tells an uninstall from an upgrade or a stop of the node, which
// the line must outlast. An uninstall takes our rights with it, so a refusal
// counts if we once had them.
func (k *lineKeeper) isUninstalled(ctx context.Context, sawDaemonSet bool) bool {
	err := k.getDaemonSet(ctx)
	refused := apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
	return apierrors.IsNotFound(err) || errors.Is(err, errBeingDeleted) || refused && sawDaemonSet
}

var errBeingDeleted = errors.New("the DaemonSet is being deleted")

// getDaemonSet returns nil if the agent's DaemonSet is there, or if none is known.
func (k *lineKeeper) getDaemonSet(ctx context.Context) error {
	c := k.config
	if c.Client == nil || c.DaemonSet == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	set, err := c.Client.AppsV1().DaemonSets(c.Namespace).Get(ctx, c.DaemonSet, metav1.GetOptions{})
	if err == nil && set.DeletionTimestamp != nil {
		return errBeingDeleted
	}
	return err
}

func (k *lineKeeper) remove() {
	if err := k.line.Remove(); err != nil {
		k.config.Logger.Warn("cannot remove the lifeline; it goes when the node restarts", "error", err)
	}
}

// note records an outcome, and logs the first of a run of failures.
func (k *lineKeeper) note(err error) {
	if err == nil {
		k.trouble.Store(nil)
		return
	}
	previous := k.trouble.Swap(&err)
	if previous == nil {
		k.config.Logger.Warn("this node may hang its host when it is removed or restarted", "error", err)
	}
}

// findings tells doctor of the trouble.
func (k *lineKeeper) findings() []finding.Finding {
	err := k.trouble.Load()
	if err == nil {
		return nil
	}
	return []finding.Finding{finding.Warn("lifeline", (*err).Error(),
		"until that is mended, delete the pods that use volumes before you remove or restart this node")}
}
