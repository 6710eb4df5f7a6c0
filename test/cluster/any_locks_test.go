//go:build cluster || anycluster

package cluster

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func TestLocksHoldAcrossNodes(t *testing.T) {
	slow(t)
	s := anywhere(t)
	s.needLocks()
	s.bind(kube.Claim{Name: "data"})
	s.run(pod{name: "a"}, pod{name: "b", node: 2})
	s.giveProbe("a", "b")

	for _, kind := range []string{"flock", "fcntl"} {
		t.Run(kind, func(t *testing.T) {
			n := s.For(t)
			listed := func() string {
				return rig.Output(t, exec.Command(rig.Binary(t), "locks", "-n", s.release.Namespace, "-o", "json"))
			}
			holder := hold(n, "a", kind, kind)
			expectBusy(n, "b", kind, kind)
			must.Contains(t, listed(), n.Name)

			interrupted := start(n, "b", "exec probe "+kind+" wait /data/"+kind)
			sh(n, "b", "kill -INT "+interrupted.expect("waiting"))

			waiter := start(n, "b", "exec probe "+kind+" wait /data/"+kind)
			waiter.expect("waiting")
			start(n, "a", "kill -9 "+holder+"; echo killed").expect("killed")
			began := time.Now()
			pid := waiter.expect("locked")
			t.Logf("the waiter had the lock %v after its holder was killed",
				time.Since(began).Round(10*time.Millisecond))
			sh(n, "b", "kill "+pid)
			kube.Eventually(t, func() error {
				if held := listed(); strings.Contains(held, n.Name) {
					return fmt.Errorf("the claim still has locks:\n%s", held)
				}
				return nil
			})
		})
	}
}
