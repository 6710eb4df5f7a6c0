package lookup

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

func pendingClaim(class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "data"},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: &class},
	}
}

func classOf(name, provisioner string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner}
}

func ourClass(name string) *storagev1.StorageClass { return classOf(name, "ns.nestfs.io/nestfs") }

func lateClass(name string) *storagev1.StorageClass {
	class := ourClass(name)
	class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	return class
}

func forbid(client *fake.Clientset, resource string) {
	client.PrependReactor("*", resource, func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource(resource), "", nil)
	})
}

func TestAClaimIsAwaitedOnlyWhereThatCanHelp(t *testing.T) {
	scheduled, byHand, lost := pendingClaim("late"), pendingClaim(""), pendingClaim("ours")
	scheduled.Annotations = map[string]string{names.SelectedNode: "worker"}
	byHand.Spec.VolumeName, lost.Status.Phase = "pv", corev1.ClaimLost
	chart := podWith("chart", "nestfs", map[string]string{names.Role: names.RoleServer})
	chart.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NESTFS_PROVISIONER", Value: "a/taken"}}
	for name, c := range map[string]struct {
		claim              *corev1.PersistentVolumeClaim
		forbidden, refusal string
	}{
		"our class":                     {claim: pendingClaim("ours")},
		"Ganesha's, with our image":     {claim: pendingClaim("swapped")},
		"Ganesha's, with our chart":     {claim: pendingClaim("taken")},
		"its first consumer has come":   {claim: scheduled},
		"it names its PV":               {claim: byHand},
		"the class may not be read":     {claim: pendingClaim("ours"), forbidden: "storageclasses"},
		"the servers may not be listed": {claim: pendingClaim("swapped"), forbidden: "pods"},
		"it has no consumer":            {claim: pendingClaim("late"), refusal: "start a pod"},
		"another's class":               {claim: pendingClaim("other"), refusal: "belongs to a/other"},
		"a class that is missing":       {claim: pendingClaim("typo"), refusal: "there is no class typo"},
		"no class":                      {claim: pendingClaim(""), refusal: "it has no class"},
		"its PV is lost":                {claim: lost, refusal: "its PV is gone"},
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewClientset(c.claim, ourClass("ours"), lateClass("late"), classOf("other", "a/other"),
				classOf("swapped", "a/swapped"), podWith("swapped", "nestfs", nil, "-provisioner=a/swapped"),
				classOf("taken", "a/taken"), chart)
			forbid(client, c.forbidden)
			var said string
			_, err := awaitBound(t.Context(), client, "ns", "data", func(line string) {
				bound := c.claim.DeepCopy()
				said, bound.Status.Phase = line, corev1.ClaimBound
				must.OK(t, client.Tracker().Update(
					corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), bound, "ns"))
			})
			if c.refusal != "" {
				must.Contains(t, fmt.Sprint(err), "the claim ns/data is not bound", c.refusal)
				return
			}
			must.OK(t, err)
			must.Equal(t, "the line", said, "waiting up to 60 seconds for the claim ns/data to be bound")
		})
	}
}

func TestAWaitEndsWithTheClaimsLastWarningOrWithItsContext(t *testing.T) {
	warning := func(text string, at int64) *corev1.Event {
		return &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint(at % 3)},
			Message:    text, LastTimestamp: metav1.Unix(at, 0),
		}
	}
	client := fake.NewClientset(pendingClaim("ours"), ourClass("ours"),
		warning("first", 3), warning("last\x1b", 7), warning("second", 5))
	synctest.Test(t, func(t *testing.T) {
		_, err := awaitBound(t.Context(), client, "ns", "data", func(string) {})
		must.Contains(t, fmt.Sprint(err), `still not bound; its last warning is "last\x1b"`)

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err = awaitBound(ctx, client, "ns", "data", func(string) {})
		must.Is(t, "an interrupted wait", err, context.Canceled)
	})
}

func TestANameThatKubectlWouldTakeGetsTheRightForm(t *testing.T) {
	client := inUse("", corev1.PersistentVolumeSource{}, corev1.PodRunning)
	for _, c := range [][3]string{
		{"ns", "db", "that is a pod, so name its claim (ns/data)"},
		{"pvc", "data", "leave out pvc/"},
		{"ns", "bystander", "kubectl get pvc -A"},
	} {
		_, err := Claim(t.Context(), client, c[0], c[1], nil)
		must.Is(t, c[1], err, ErrNoClaim)
		must.Contains(t, err.Error(), c[2])
	}
}
