package kubeapi

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"github.com/nestfs/nestfs/test/must"
)

func started(t *testing.T, objects ...runtime.Object) *Cluster {
	c := New(fake.NewClientset(objects...), nil, slog.New(slog.DiscardHandler))
	must.OK(t, c.Start(t.Context(), "test"))
	return c
}

func claimNamed(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: "1"}}
}

func TestAClaimIsNotItsNamesake(t *testing.T) {
	c := started(t, claimNamed("data"))
	if c.Claim("ns", "data", "1") == nil || c.Claim("ns", "data", "2") != nil {
		t.Error("the claim is not found by its UID")
	}
}

func TestAPatchSetsAndRemovesOnlyItsFields(t *testing.T) {
	claim := claimNamed("data")
	claim.Annotations = map[string]string{"kept": "1", "removed": "2"}
	api := fake.NewClientset(claim).CoreV1().PersistentVolumeClaims("ns")
	const awkward = "\x7f\a\""
	got, err := Patch(t.Context(), api, "data", Fields{"metadata": Fields{
		"annotations": Fields{"removed": nil, "set": awkward},
	}})
	must.OK(t, err)
	if !maps.Equal(got.Annotations, map[string]string{"kept": "1", "set": awkward}) {
		t.Errorf("got %q", got.Annotations)
	}
}

func TestAConditionIsReportedOnceForEachReason(t *testing.T) {
	c, made := started(t), record.NewFakeRecorder(10)
	c.Events.EventRecorder = made
	for _, reason := range []string{"Full", "Full", "Lost"} {
		c.Events.Warn(claimNamed("data"), reason, "why")
	}
	if len(made.Events) != 2 {
		t.Errorf("there are %d events", len(made.Events))
	}
}

func TestAStepIsTakenForEachKeyUntilItSucceeds(t *testing.T) {
	c := started(t, claimNamed("ours"), claimNamed("theirs"))
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var mu sync.Mutex
	tries, want := map[string]int{}, map[string]int{"ours": 2, "gone": 2, "extra": 2}
	extra := make(chan string, 1)
	extra <- "extra"
	Reconciler[*corev1.PersistentVolumeClaim]{
		Informer:  c.Informers.Core().V1().PersistentVolumeClaims().Informer(),
		KeyOf:     func(claim *corev1.PersistentVolumeClaim) string { return strings.TrimPrefix(claim.Name, "theirs") },
		Initial:   []string{"gone"},
		ExtraKeys: extra,
		Step: func(_ context.Context, key string) error {
			mu.Lock()
			defer mu.Unlock()
			if tries[key]++; tries[key] == 1 {
				return errors.New("not yet")
			}
			if maps.Equal(tries, want) {
				stop()
			}
			return nil
		},
	}.Run(ctx, c)
	if !maps.Equal(tries, want) {
		t.Errorf("got %v, want %v", tries, want)
	}
}
