package rights

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nestfs/nestfs/test/must"
)

// accountWith returns an account whose API server gives these answers, and its log.
func accountWith(answer func(verb string) (bool, error)) (Account, *strings.Builder) {
	client, log := fake.NewClientset(), &strings.Builder{}
	client.PrependReactor("create", "*", func(action clienttesting.Action) (_ bool, _ runtime.Object, err error) {
		review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SelfSubjectAccessReview)
		review.Status.Allowed, err = answer(review.Spec.ResourceAttributes.Verb)
		return true, review, err
	})
	return Account{Client: client, Log: slog.New(slog.NewTextHandler(log, nil))}, log
}

func TestAMissingRightIsNamedOnceAndNoticedWithinAMinuteOfItsGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		granted := time.Now().Add(time.Hour)
		a, log := accountWith(func(verb string) (bool, error) {
			return verb != "watch" || time.Now().After(granted), nil
		})
		must.OK(t, a.Await(t.Context(), Nodes))
		if late := time.Since(granted); late < 0 || late > time.Minute {
			t.Errorf("it returned %v after the grant", late)
		}
		if strings.Count(log.String(), `needs="watch nodes"`) != 1 {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestAnAPIServerThatIsDownIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Hour)
		a, log := accountWith(func(string) (bool, error) {
			if time.Now().Before(back) {
				return false, errors.New("down")
			}
			return true, nil
		})
		if !a.Has(t.Context(), Nodes) || time.Since(back) > 5*time.Second {
			t.Errorf("it gave up, or came %v late", time.Since(back))
		}
		if strings.Count(log.String(), "waiting for the API server") != 1 {
			t.Errorf("the log is:\n%s", log)
		}

		back = time.Now().Add(time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := a.Await(ctx, Nodes); err == nil {
			t.Error("the rights count as given, though nobody answered")
		}
	})
}
