package lease

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

func TestALeaseFollowsItsAnnotationsAndLapsesWithItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fake.NewClientset().CoordinationV1().Leases("ns")
		var news atomic.Int64
		ctx, stop := context.WithCancel(t.Context())
		go Holder{
			Client: api, Name: "pod", Identity: "ns/pod", Role: names.RoleServer,
			Annotations: func() map[string]string { return map[string]string{"news": fmt.Sprint(news.Load())} },
			Poll:        time.Second, Duration: time.Minute,
		}.Run(ctx)
		after := func(pause time.Duration, want string) {
			t.Helper()
			time.Sleep(pause)
			l, err := api.Get(t.Context(), "pod", metav1.GetOptions{})
			must.OK(t, err)
			holder, alive := Holding(l)
			if got := fmt.Sprintf("%s %t %s", holder, alive, l.Annotations["news"]); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		after(5*time.Minute, "ns/pod true 0")
		news.Add(1)
		after(2*time.Second, "ns/pod true 1")
		stop()
		after(2*time.Minute, "ns/pod false 1")
	})
}
