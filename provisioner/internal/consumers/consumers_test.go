//go:build linux

package consumers

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/clustertest"
	"github.com/nestfs/nestfs/test/must"
)

func TestANodeOnlyReadsIfItHasPodsAndNoneWrites(t *testing.T) {
	var pods []runtime.Object
	for i, use := range []struct {
		namespace, claim, node string
		readOnly               bool
	}{
		{"ns", "data", "reads", true},
		{"ns", "other", "reads", false},
		{"other", "data", "reads", false},
		{"ns", "data", "both", true},
		{"ns", "data", "both", false},
	} {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: use.claim, ReadOnly: use.readOnly}
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: use.namespace, Name: fmt.Sprint(i)},
			Spec: corev1.PodSpec{
				NodeName: use.node,
				Volumes:  []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}}},
			},
		})
	}
	s := clustertest.New(t, pods...)
	w := &Watch{Cluster: s.Cluster, Catalog: s.Catalog}
	claim := catalog.Claim{Namespace: "ns", Name: "data"}
	if w.OnlyRead("reads", claim) {
		t.Error("a node counts as a reader before pods are known")
	}
	must.OK(t, w.Start(t.Context()))
	for node, want := range map[string]bool{"reads": true, "both": false, "has none": false} {
		if got := w.OnlyRead(node, claim); got != want {
			t.Errorf("for the node that %s: %t", node, got)
		}
	}
}
