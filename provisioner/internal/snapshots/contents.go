//go:build linux

package snapshots

import (
	"cmp"
	"context"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/names"
)

// contentAPI changes VolumeSnapshotContents. Each change is made only
// to the version that the caller saw. If there is a newer one, its step follows.
type contentAPI struct {
	client snapclient.VolumeSnapshotContentInterface
}

func (a contentAPI) setServer(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, server string) error {
	content = content.DeepCopy()
	metav1.SetMetaDataAnnotation(&content.ObjectMeta, names.Server, server)
	return ignoreOutdated(a.client.Update(ctx, content, metav1.UpdateOptions{}))
}

func (a contentAPI) addFinalizer(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) error {
	content = content.DeepCopy()
	content.Finalizers = append(content.Finalizers, names.ContentFinalizer)
	return ignoreOutdated(a.client.Update(ctx, content, metav1.UpdateOptions{}))
}

func (a contentAPI) removeFinalizer(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) error {
	at := slices.Index(content.Finalizers, names.ContentFinalizer)
	if at < 0 {
		return nil
	}
	content = content.DeepCopy()
	content.Finalizers = slices.Delete(content.Finalizers, at, at+1)
	return ignoreOutdated(a.client.Update(ctx, content, metav1.UpdateOptions{}))
}

func (a contentAPI) setReady(
	ctx context.Context, content *snapshotv1.VolumeSnapshotContent, handle Handle, snapshot catalog.Snapshot,
) error {
	if content.Status != nil && ptr.Deref(content.Status.ReadyToUse, false) {
		return nil
	}
	content = content.DeepCopy()
	content.Status = &snapshotv1.VolumeSnapshotContentStatus{
		SnapshotHandle: new(handle.String()),
		CreationTime:   new(snapshot.Instant.UnixNano()),
		RestoreSize:    &snapshot.Size,
		ReadyToUse:     new(true),
	}
	return ignoreOutdated(a.client.UpdateStatus(ctx, content, metav1.UpdateOptions{}))
}

func (a contentAPI) setFailed(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, cause error) error {
	content = content.DeepCopy()
	content.Status = cmp.Or(content.Status, &snapshotv1.VolumeSnapshotContentStatus{})
	if old := content.Status.Error; old != nil && old.Message != nil && *old.Message == cause.Error() {
		return nil
	}
	content.Status.ReadyToUse = new(false)
	content.Status.Error = &snapshotv1.VolumeSnapshotError{Time: new(metav1.Now()), Message: new(cause.Error())}
	return ignoreOutdated(a.client.UpdateStatus(ctx, content, metav1.UpdateOptions{}))
}

func ignoreOutdated(_ *snapshotv1.VolumeSnapshotContent, err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
