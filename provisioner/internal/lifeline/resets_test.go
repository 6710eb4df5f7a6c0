//go:build linux

package lifeline

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const synFlag, ackFlag = 0x02, 0x10

type packet struct {
	udp            bool
	port           uint16
	flags          byte
	sequence, mark uint32
}

func syn(port uint16) packet { return packet{port: port, flags: synFlag, sequence: 1} }

// A firewall runs the rules as the kernel would, and loads none.
type firewall struct {
	t      *testing.T
	isDead bool
	now    time.Duration
	// expiries are by the name of a set, followed by an element.
	expiries map[string]time.Duration
}

func newFirewall(t *testing.T) *firewall {
	return &firewall{t: t, expiries: map[string]time.Duration{}}
}

// refuses reports whether p gets a reset. A packet that passes must keep its mark.
func (f *firewall) refuses(p packet) bool {
	mark := p.mark
	for _, rule := range slices.Concat(probeRules(), refuseRules()) {
		if f.resets(rule, &p) {
			return true
		}
	}
	if p.mark != mark {
		f.t.Errorf("%+v came with the mark %#x", p, mark)
	}
	return false
}

func (f *firewall) resets(rule clause, p *packet) bool {
	var register []byte
	for _, e := range rule {
		switch e := e.(type) {
		case *expr.Immediate:
			register = e.Data
		case *expr.Payload:
			header := make([]byte, 20)
			binary.BigEndian.PutUint16(header[2:], p.port)
			binary.BigEndian.PutUint32(header[4:], p.sequence)
			header[13] = p.flags
			register = header[e.Offset:][:e.Len]
		case *expr.Meta:
			register = p.meta(e, register)
		case *expr.Rt:
			register = net.IPv4(10, 0, 0, 1).To4()
			if f.isDead && p.mark == probeMark {
				register = deadGateway
			}
		case *expr.Bitwise:
			register = []byte{register[0]&e.Mask[0] ^ e.Xor[0]}
		case *expr.Cmp:
			if bytes.Equal(register, e.Data) != (e.Op == expr.CmpOpEq) {
				return false
			}
		case *expr.Lookup:
			if isIn := f.now < f.expiries[e.SetName+string(register)]; isIn == e.Invert {
				return false
			}
		case *expr.Dynset:
			keep := map[string]time.Duration{young: youngFor, begun: begunFor}[e.SetName]
			f.expiries[e.SetName+string(register)] = f.now + keep
		case *expr.Reject:
			return e.Type == unix.NFT_REJECT_TCP_RST
		default:
			f.t.Fatalf("the test cannot run a %T", e)
		}
	}
	return false
}

// meta returns the register after e.
func (p *packet) meta(e *expr.Meta, register []byte) []byte {
	switch {
	case e.Key == expr.MetaKeyL4PROTO && p.udp:
		return []byte{unix.IPPROTO_UDP}
	case e.Key == expr.MetaKeyL4PROTO:
		return []byte{unix.IPPROTO_TCP}
	case e.SourceRegister:
		p.mark = binary.NativeEndian.Uint32(register)
	}
	return binary.NativeEndian.AppendUint32(nil, p.mark)
}

func TestADeadNodeIsRefusedOnlyNewConnectionsToAServer(t *testing.T) {
	for name, c := range map[string]struct {
		packet
		refused bool
	}{
		"a SYN for files":                       {syn(2049), true},
		"a SYN for the port mapper":             {syn(111), true},
		"a SYN for locks":                       {syn(32803), true},
		"a SYN that offers ECN":                 {packet{port: 2049, flags: synFlag | 0xc0}, true},
		"a SYN for something else":              {syn(443), false},
		"a last write on an open connection":    {packet{port: 2049, flags: ackFlag}, false},
		"an answer to a caller on a lock port":  {packet{port: 32803, flags: synFlag | ackFlag}, false},
		"a datagram that looks like a SYN":      {packet{udp: true, port: 111, flags: synFlag}, false},
		"a SYN that another program has marked": {packet{port: 2049, flags: synFlag, mark: 0x4000}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFirewall(t)
			if f.refuses(c.packet) {
				t.Error("a live node is refused")
			}
			f.isDead = true
			if got := f.refuses(c.packet); got != c.refused {
				t.Errorf("a dead node is refused: got %t, want %t", got, c.refused)
			}
		})
	}
}

func TestALiveNodesAttemptIsRefusedAfterSevenSeconds(t *testing.T) {
	for kernel, seconds := range map[string][]int{
		"before 6.5": {0, 1, 3, 7},
		"since 6.5":  {0, 1, 2, 3, 4, 5, 7},
	} {
		f := newFirewall(t)
		for _, second := range seconds {
			f.now = time.Duration(second) * time.Second
			if got := f.refuses(syn(2049)); got != (second == 7) {
				t.Errorf("%s, the SYN at %v is refused: %t", kernel, f.now, got)
			}
		}
		if f.refuses(packet{port: 2049, flags: synFlag, sequence: 2}) {
			t.Errorf("%s, the next attempt is refused too", kernel)
		}
	}
}

// An agent that meets this set leaves the table alone, and adds its rules a second time if it does not.
func TestTheTableHasTheNamesThatEarlierReleasesGaveIt(t *testing.T) {
	if set := attemptSet(begun, begunFor); set.Table.Name != "nestfs" || set.Name != "begun" {
		t.Errorf("got the set %s in the table %s", set.Name, set.Table.Name)
	}
}
