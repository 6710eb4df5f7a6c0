//go:build cluster && linux

package cluster

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/puppet"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func TestAClaimIsSyncedAndMountedFromOutside(t *testing.T) {
	slow(t)
	rig.NeedFUSE(t)
	system, n := installed(t)
	l := newLaptop(n)
	n.Bind(kube.Claim{Name: "data"})
	run(n, pod{name: "p", node: 2})

	t.Log("a sync, and then another that changes one file and deletes another")
	l.do(`mkdir -p site/d; echo one >site/d/page; echo old >site/old; nestfs sync site data:`)
	l.do(`echo changed >site/d/page; rm site/old; nestfs sync --delete site data:`)
	must.Equal(t, "what a pod reads", sh(n, "p", "cd /data; ls; cat d/page"), "d\nchanged")

	t.Log("a mount and a pod see each other's writes")
	mnt := rig.MountFUSE(t, &rig.FUSE{Source: n.Name + "/data:"})
	sh(n, "p", "echo pod >>/data/d/page")
	rig.Sh(t, mnt.Dir, "echo laptop >>d/page")
	must.Equal(t, "what a pod reads", sh(n, "p", "cat /data/d/page"), "changed\npod\nlaptop")

	t.Log("a pod's lock keeps the laptop out")
	hold(n, "p", "fcntl", "pods")
	contender := puppet.Open(t, mnt.Dir+"/pods")
	must.Is(t, "the laptop's lock", contender.Lock(puppet.POSIX), unix.EAGAIN)

	t.Log("the laptop's locks keep a pod out, before and after the server's pod is replaced")
	held := map[puppet.Kind]puppet.File{}
	for _, kind := range []puppet.Kind{puppet.POSIX, puppet.Flock} {
		held[kind] = puppet.Open(t, mnt.Dir+"/"+string(kind))
		must.OK(t, held[kind].Lock(kind), held[kind].Write("before"))
		expectBusy(n, "p", string(kind), string(kind))
	}
	system.Kubectl("delete", "pod/nestfs-0")
	awaitReady(system)
	for kind, f := range held {
		expectBusy(n, "p", string(kind), string(kind))
		must.OK(t, f.Write(" and after"), f.Sync())
		expectBusy(n, "p", string(kind), string(kind))

		waiter := start(n, "p", "exec probe "+string(kind)+" wait /data/"+string(kind))
		waiter.expect("waiting")
		must.OK(t, f.Unlock(kind))
		waiter.expect("locked")
		must.Equal(t, "what a pod reads", sh(n, "p", "cat /data/"+string(kind)), "before and after")
	}
	must.Is(t, "the laptop's lock", contender.Lock(puppet.POSIX), unix.EAGAIN)
	must.OK(t, mnt.Stop())
}
