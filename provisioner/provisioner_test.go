//go:build linux

package provisioner

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/clustertest"
	"github.com/nestfs/nestfs/provisioner/internal/consumers"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

// permissive returns a cluster that allows everything.
func permissive(objects ...runtime.Object) *fake.Clientset {
	client := fake.NewClientset(objects...)
	allow := func(clienttesting.Action) (bool, runtime.Object, error) {
		allowed := authorizationv1.SubjectAccessReviewStatus{Allowed: true}
		return true, &authorizationv1.SelfSubjectAccessReview{Status: allowed}, nil
	}
	client.PrependReactor("create", "selfsubjectaccessreviews", allow)
	return client
}

func TestAClaimBecomesAPVAndAVolume(t *testing.T) {
	for name, pod := range map[string]string{"on its own": "", "among peers": "nestfs-0"} {
		t.Run(name, func(t *testing.T) {
			const ours = "nestfs.io/test"
			client := permissive(
				&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}, Provisioner: ours},
				&corev1.PersistentVolumeClaim{
					ObjectMeta: metav1.ObjectMeta{
						Namespace: "ns", Name: "data", UID: "1",
						Annotations: map[string]string{names.StorageProvisioner: ours},
					},
					Spec: corev1.PersistentVolumeClaimSpec{
						StorageClassName: new("class"), VolumeMode: new(corev1.PersistentVolumeFilesystem),
					},
				})
			log := slog.New(slog.DiscardHandler)
			server, err := nfsserver.Open(nfsserver.Config{Dir: t.TempDir(), Logger: log})
			must.OK(t, err)
			t.Cleanup(func() { must.OK(t, server.Shutdown(context.Background())) })
			// The cluster has no snapshot CRDs, so RESTConfig is never dialled.
			p, err := Open(Config{
				Name: ours, Client: client, RESTConfig: &rest.Config{Host: "api.invalid"}, Server: server, Pod: pod,
				Location: Location{Host: "server.invalid", Namespace: "ns", NFSPort: 7},
				Logger:   log, Metrics: prometheus.NewRegistry(),
			})
			must.OK(t, err)
			var running sync.WaitGroup
			t.Cleanup(running.Wait)
			running.Go(func() { p.Run(t.Context()) })

			var pv *corev1.PersistentVolume
			must.Soon(t, "there is a PV", func() bool {
				pv, err = client.CoreV1().PersistentVolumes().Get(t.Context(), "pvc-1", metav1.GetOptions{})
				return err == nil
			})
			if *pv.Spec.NFS != (corev1.NFSVolumeSource{Server: "server.invalid", Path: "/export/pvc-1"}) ||
				!slices.Contains(pv.Spec.MountOptions, "mountport=7") ||
				strings.TrimPrefix(pv.Annotations[names.Server], "ns/") != pod {
				t.Errorf("the PV is %v", pv)
			}
			if list, err := p.Volumes(t.Context()); len(list) != 1 || list[0].Claim != "ns/data" {
				t.Errorf("the volumes are %v, %v", list, err)
			}
		})
	}
}

func TestAServerLingersOnlyWhileAPodThatUsesItIsStopping(t *testing.T) {
	use := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db", DeletionTimestamp: new(metav1.Now())},
		Spec: corev1.PodSpec{
			NodeName: "worker",
			Volumes:  []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: use}}},
		},
	}
	s := clustertest.New(t, pod, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "data"},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pvc-1"},
	})
	p := &Provisioner{cluster: s.Cluster, consumers: &consumers.Watch{Cluster: s.Cluster, Catalog: s.Catalog}}
	must.OK(t, p.consumers.Start(t.Context()))
	lingers := func(want time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			began := time.Now()
			p.Linger(ctx)
			if got := time.Since(began); got != want {
				t.Errorf("it lingered for %v, want %v", got, want)
			}
		})
	}
	lingers(0) // the volume is another server's
	must.OK(t, s.Catalog.Create(t.Context(), catalog.Record{Name: "pvc-1"}, catalog.Root{UID: -1, GID: -1}))
	lingers(time.Minute)
	pod.DeletionTimestamp = nil
	must.OK(t, s.Cluster.Informers.Core().V1().Pods().Informer().GetStore().Update(pod))
	lingers(time.Second) // its eviction may be on its way
}
