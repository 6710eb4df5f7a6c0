//go:build cluster || anycluster

package cluster

import (
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// scribble changes the start of a Block claim, past the cache.
const scribble = "dd if=/dev/urandom of=/dev/disk0 bs=4k count=4 oflag=direct 2>/dev/null; "

func TestABlockClaimFollowsItsPod(t *testing.T) {
	s := anywhere(t)
	s.needAgent()
	n := s.Namespace
	image, fill, check := "", "dd if=/bin/busybox of=/dev/disk0 bs=64k conv=fsync 2>/dev/null; ", ""
	if onRig != nil { // BusyBox can neither make ext4 nor check it
		image, check = "tools:rig", "e2fsck -fn /dev/disk0 >/dev/null 2>&1; "
		fill = "mkdir /tmp/files; cp /bin/probe /bin/busybox /tmp/files; " +
			"mkfs.ext4 -q -d /tmp/files /dev/disk0 >/dev/null; "
	}
	s.bind(kube.Claim{Name: "data", Block: true, Size: "32Mi"})
	s.run(pod{name: "first", block: true, image: image})
	sum := sh(n, "first", fill+checksum)
	n.Kubectl("delete", "pod/first")

	s.run(pod{name: "reader", node: 2, block: true, readOnly: true, image: image})
	must.Equal(t, "checksum on the other node", sh(n, "reader", check+checksum), sum)
	rig.Refused(t, "dd:")(n.Try("exec", "reader", "--",
		"dd", "if=/dev/zero", "of=/dev/disk0", "bs=4k", "count=1", "conv=fsync"))
	if !testing.Short() {
		s.bind(kube.Claim{Name: "copy", Block: true, Size: "40Mi",
			Spec: "dataSource: {kind: PersistentVolumeClaim, name: data}"})
		s.run(pod{name: "copy", claim: "copy", block: true})
		must.Equal(t, "checksum of a clone", sh(n, "copy", checksum), sum)
	}
}

func TestAReadWriteManyDeviceIsCoherent(t *testing.T) {
	slow(t)
	s := anywhere(t)
	s.needAgent()
	n := s.Namespace
	s.bind(kube.Claim{Name: "data", Block: true, Access: "ReadWriteMany", Size: "32Mi"})
	s.run(pod{name: "a", block: true}, pod{name: "b", node: 2, block: true})
	before := sh(n, "b", checksum)
	after := sh(n, "a", scribble+checksum)
	if got := sh(n, "b", checksum); got != after || got == before {
		t.Fatalf("the other node read %s; it was %s, and should be %s", got, before, after)
	}
}
