//go:build linux

package lifeline

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// An agent removes only the rules that it would add, so these must stay as earlier releases left them on nodes.
func TestEveryRuleDiscardsTheRouteThroughTheLine(t *testing.T) {
	var got []string
	for _, r := range rules() {
		got = append(got, fmt.Sprintf("from %v proto %d dport %v mark %#x lookup %d",
			r.Src, r.IPProto, r.Dport, r.Mark, r.Table))
		if r.SuppressIfgroup != 0x6e657374 || r.Priority != 0 || r.Protocol != 204 || r.Family != unix.AF_INET {
			t.Errorf("got the rule %#v", r)
		}
	}
	want := []string{
		"from <nil> proto 0 dport <nil> mark 0x20 lookup 205",
		"from 0.0.0.0/32 proto 6 dport &{2049 2049} mark 0x0 lookup 204",
		"from 0.0.0.0/32 proto 6 dport &{111 111} mark 0x0 lookup 204",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARouteForADeadNodeIsHiddenFromTheMomentThatItIsAdded(t *testing.T) {
	const link = 7
	hiding, hidden := map[int]netlink.Route{}, map[int]netlink.Route{}
	for _, route := range routes(link) {
		if route.LinkIndex == link {
			hiding[route.Table] = route
			continue
		}
		hidden[route.Table] = route
		if better, added := hiding[route.Table]; !added || better.Priority >= route.Priority {
			t.Errorf("nothing hides %v", route)
		}
	}
	if hidden[connectTable].Type != unix.RTN_BLACKHOLE || !hidden[probeTable].Gw.Equal(deadGateway) {
		t.Errorf("a dead node is left with %v", hidden)
	}
}

func TestTheLocalRuleIsMovedOnlyWhileItHidesOneOfOurs(t *testing.T) {
	local, main := netlink.Rule{Table: unix.RT_TABLE_LOCAL}, netlink.Rule{Table: unix.RT_TABLE_MAIN}
	ours := *rules()[0]
	for name, c := range map[string]struct {
		all  []netlink.Rule
		want bool
	}{
		"ours have just been added": {[]netlink.Rule{local, ours, main}, true},
		"one has been added again":  {[]netlink.Rule{ours, local, ours, main}, true},
		"it has been moved":         {[]netlink.Rule{ours, local, main}, false},
		"the node has no such rule": {[]netlink.Rule{ours, main}, false},
		"the node has none of ours": {[]netlink.Rule{local, main}, false},
	} {
		if got := localHidesOurs(c.all); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}

func TestACutEndsOnlyConnectionsThatWaitForAServer(t *testing.T) {
	socket := func(state uint8, from, to uint16) *netlink.Socket {
		return &netlink.Socket{State: state, ID: netlink.SocketID{SourcePort: from, DestinationPort: to}}
	}
	want := []*netlink.Socket{
		socket(netlink.TCP_ESTABLISHED, 700, 2049), socket(netlink.TCP_SYN_SENT, 701, 111),
		socket(netlink.TCP_ESTABLISHED, 702, 32803),
	}
	others := []*netlink.Socket{
		socket(netlink.TCP_TIME_WAIT, 703, 2049), socket(netlink.TCP_ESTABLISHED, 2049, 704),
		socket(netlink.TCP_ESTABLISHED, 705, 443),
	}
	if got := toServers(slices.Concat(others, want)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOneAgentAtATimeChangesTheLine(t *testing.T) {
	landmark := t.TempDir()
	stopping, starting := &Line{landmark: landmark}, &Line{landmark: landmark}
	changes := 0
	change := func() error {
		changes++
		return nil
	}
	err := stopping.withLock(func() error { return starting.withLock(change) })
	if !errors.Is(err, unix.EWOULDBLOCK) || changes != 0 {
		t.Errorf("during the other's change: got %v and %d changes, want a refusal", err, changes)
	}
	must.OK(t, starting.withLock(change))
	if changes != 1 {
		t.Errorf("after it: got %d changes, want 1", changes)
	}
}
