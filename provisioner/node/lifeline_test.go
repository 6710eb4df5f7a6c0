//go:build linux

package node

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestOnlyAnUninstallRemovesTheLifeline(t *testing.T) {
	sets := appsv1.Resource("daemonsets")
	forbidden := apierrors.NewForbidden(sets, "agent", errors.New("no role"))
	for name, c := range map[string]struct {
		deleting     bool
		err          error
		sawDaemonSet bool
		want         bool
	}{
		"an upgrade leaves the DaemonSet":      {sawDaemonSet: true},
		"the API server is dying too":          {err: context.DeadlineExceeded, sawDaemonSet: true},
		"the agent never had the right to ask": {err: forbidden},
		"the DaemonSet is gone":                {err: apierrors.NewNotFound(sets, "agent"), want: true},
		"the DaemonSet is being deleted":       {deleting: true, want: true},
		"the agent's role is gone":             {err: forbidden, sawDaemonSet: true, want: true},
		"the agent's account is gone":          {err: apierrors.NewUnauthorized(""), sawDaemonSet: true, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			set := &appsv1.DaemonSet{}
			if c.deleting {
				set.DeletionTimestamp = new(metav1.Now())
			}
			client := fake.NewClientset()
			client.PrependReactor("get", "daemonsets", func(clienttesting.Action) (bool, runtime.Object, error) {
				return true, set, c.err
			})
			k := lineKeeper{config: Config{Client: client, DaemonSet: "agent"}}
			if got := k.isUninstalled(t.Context(), c.sawDaemonSet); got != c.want {
				t.Errorf("uninstalled: got %t, want %t", got, c.want)
			}
		})
	}
}

func TestDoctorHearsOfABrokenLifelineUntilItIsMended(t *testing.T) {
	k := lineKeeper{config: Config{Logger: slog.New(slog.DiscardHandler)}}
	k.note(errors.New("no nftables"))
	if found := k.findings(); len(found) != 1 || found[0].Detail != "no nftables" {
		t.Errorf("while it is broken: got %v", found)
	}
	k.note(nil)
	if found := k.findings(); len(found) != 0 {
		t.Errorf("once it is mended: got %v", found)
	}
}
