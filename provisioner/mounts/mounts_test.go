//go:build linux

package mounts

import (
	"slices"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/ti-mo/conntrack"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/protocol"
)

func TestOnlyVersion3MountsWithLocksHaveALockServer(t *testing.T) {
	got := lockServersOf([]*mountinfo.Info{
		{VFSOptions: "rw,vers=3,mountaddr=10.0.0.9,local_lock=none,addr=10.0.0.1"},
		{VFSOptions: "rw,vers=3,nolock,addr=10.0.0.2"},
		{VFSOptions: "rw,vers=4.2,clientaddr=10.0.0.9,addr=10.0.0.3"},
	})
	if !slices.Equal(got, []string{"10.0.0.1"}) {
		t.Errorf("got %q", got)
	}
}

func TestAConnectionToAServerIsForgottenIfTwoScansFindItUnanswered(t *testing.T) {
	for _, c := range []struct {
		name      string
		transport uint8
		port      uint16
		then      conntrack.Status
		want      int
	}{
		{"to NFS", unix.IPPROTO_TCP, protocol.NFSPort, 0, 1},
		{"to the lock manager", unix.IPPROTO_TCP, protocol.LockPort, 0, 1},
		{"answered meanwhile", unix.IPPROTO_TCP, protocol.NFSPort, conntrack.StatusSeenReply, 0},
		{"to another service", unix.IPPROTO_TCP, 443, 0, 0},
		{"over UDP", unix.IPPROTO_UDP, protocol.LockPort, 0, 0},
	} {
		flows := make([]conntrack.Flow, 1)
		flows[0].TupleOrig.Proto = conntrack.ProtoTuple{Protocol: c.transport, DestinationPort: c.port}
		early, suspects := sortOut(flows, nil)
		flows[0].Status = c.then
		stale, left := sortOut(flows, suspects)
		if len(early) != 0 || len(stale) != c.want || len(left) != 0 {
			t.Errorf("%s: %d were forgotten at first and %d later, and %d are left",
				c.name, len(early), len(stale), len(left))
		}
	}
}
