//go:build linux

package snapshots

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapfake "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/fake"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/clustertest"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

func TestAContentGetsItsSnapshotAndTakesItAlongWhenItGoes(t *testing.T) {
	server, ctx := clustertest.New(t), t.Context()
	r := catalog.Record{Name: "pvc-1", Size: 1 << 20}
	must.OK(t, server.Catalog.Create(ctx, r, catalog.Root{UID: -1, GID: -1, Mode: 0o777}))
	s := newSnapshotter(server.Cluster, server.Catalog, server.Self)
	content, err := s.contents.client.Create(ctx, &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: "content", Finalizers: []string{names.ContentFinalizer}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			DeletionPolicy:    snapshotv1.VolumeSnapshotContentDelete,
			Source:            snapshotv1.VolumeSnapshotContentSource{VolumeHandle: &r.Name},
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: "ns", Name: "nightly", UID: "1"},
		},
	}, metav1.CreateOptions{})
	must.OK(t, err)
	step := func() {
		t.Helper()
		must.OK(t, s.step(ctx, ctx, content))
		content, err = s.contents.client.Get(ctx, content.Name, metav1.GetOptions{})
		must.OK(t, err)
	}

	step()
	if !s.namesUs(content) || len(s.jobs.byContent) > 0 {
		t.Fatal("the server must write its name before it copies")
	}
	step()
	if content.Status != nil {
		t.Fatalf("the status is %v before the copy is done", content.Status)
	}
	<-s.jobs.ended
	step()
	handle := Handle{server.Self.Disk, "snapshot-1"}
	if handleOf(content) != handle.String() || !*content.Status.ReadyToUse || *content.Status.RestoreSize != r.Size {
		t.Fatalf("the status is %+v", content.Status)
	}
	if holders, err := Holders(ctx, server.Cluster.Snapshots, handle); !slices.Equal(holders, []string{"content"}) {
		t.Errorf("the holders are %q, %v", holders, err)
	}

	content.DeletionTimestamp, content.Annotations[names.SnapshotBeingDeleted] = new(metav1.Now()), "yes"
	step()
	if left := server.Catalog.Snapshots().List(); len(left)+len(content.Finalizers) > 0 {
		t.Errorf("%v and %v are left", left, content.Finalizers)
	}
}

func TestASnapshotIsFoundOnlyIfItsContentNamesItAndIsOurs(t *testing.T) {
	for _, c := range []struct{ uid, handle, want string }{
		{"1", "disk/snapshot-1", "disk/snapshot-1 <nil>"},
		{"2", "disk/snapshot-1", "belongs to"},
		{"1", "snap-0123", "is not one of nestfs"},
	} {
		//nolint:staticcheck // the module has no NewClientset
		api := snapfake.NewSimpleClientset(&snapshotv1.VolumeSnapshot{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "nightly", UID: "1"},
			Status: &snapshotv1.VolumeSnapshotStatus{
				BoundVolumeSnapshotContentName: new("content"), ReadyToUse: new(true),
			},
		}, &snapshotv1.VolumeSnapshotContent{
			ObjectMeta: metav1.ObjectMeta{Name: "content"},
			Spec: snapshotv1.VolumeSnapshotContentSpec{
				Source:            snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &c.handle},
				VolumeSnapshotRef: corev1.ObjectReference{UID: types.UID(c.uid)},
			},
		}).SnapshotV1()
		if got := fmt.Sprint(Find(t.Context(), api, "ns", "nightly")); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAFailedCopyIsTriedAgainOnlyAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, failure := newJobs(), errors.New("the disk is full")
		try := func() error { return j.ensure(t.Context(), "content", func(context.Context) error { return failure }) }
		must.OK(t, try())
		<-j.ended
		if err := try(); err != failure {
			t.Fatalf("during the pause, got %v", err)
		}
		time.Sleep(minRetryDelay)
		must.OK(t, try())
		<-j.ended
	})
}
