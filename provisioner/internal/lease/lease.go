// Package lease lets servers and agents say that they are alive, and what they
// know, in a Lease each. Nothing is elected by them.
package lease

import (
	"context"
	"log/slog"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/nestfs/nestfs/provisioner/internal/names"
)

// A Holder keeps one Lease.
type Holder struct {
	Client coordinationclient.LeaseInterface
	Name   string
	// Identity is who holds it, and Role one of the names.Role values.
	Identity, Role string
	// Annotations is called once in each Poll. The Lease is written when they
	// change, and three times in each Duration.
	Annotations    func() map[string]string
	Poll, Duration time.Duration
	Log            *slog.Logger
}

// Run keeps the Lease until ctx ends.
func (h Holder) Run(ctx context.Context) {
	var written map[string]string
	var renewed time.Time
	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		annotations := h.Annotations()
		if !maps.Equal(annotations, written) || time.Since(renewed) > h.Duration/3 {
			err := h.write(ctx, annotations)
			if err != nil && !failing && ctx.Err() == nil {
				h.Log.Warn("cannot renew the lease", "lease", h.Name, "error", err)
			}
			written = annotations
			renewed = time.Now()
			failing = err != nil
		}
	}, h.Poll)
}

func (h Holder) write(ctx context.Context, annotations map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, h.Duration)
	defer cancel()
	l, err := h.Client.Get(ctx, h.Name, metav1.GetOptions{})
	isNew := apierrors.IsNotFound(err)
	if isNew {
		l = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: h.Name}}
	} else if err != nil {
		return err
	}
	l.Labels, l.Annotations = map[string]string{names.Role: h.Role}, annotations
	l.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &h.Identity,
		RenewTime:            new(metav1.NowMicro()),
		LeaseDurationSeconds: new(int32(h.Duration.Seconds())),
	}
	if isNew {
		_, err = h.Client.Create(ctx, l, metav1.CreateOptions{})
	} else {
		_, err = h.Client.Update(ctx, l, metav1.UpdateOptions{})
	}
	return err
}

// Selector selects the Leases of a role.
func Selector(role string) string { return names.Role + "=" + role }

// Holding returns a Lease's holder, and whether it has been renewed in time.
func Holding(l *coordinationv1.Lease) (identity string, alive bool) {
	s := l.Spec
	if s.HolderIdentity == nil || s.RenewTime == nil || s.LeaseDurationSeconds == nil {
		return "", false
	}
	return *s.HolderIdentity, time.Since(s.RenewTime.Time) < time.Duration(*s.LeaseDurationSeconds)*time.Second
}
