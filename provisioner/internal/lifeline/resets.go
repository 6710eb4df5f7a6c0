//go:build linux

package lifeline

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/nestfs/nestfs/nfsserver/protocol"
)

// A firewall rule cannot ask whether a link exists, so it asks for a route. Nor can it
// ask how old an attempt to connect is, so it keeps two sets, whose entries expire.
// In the terms of nft(8):
//
//	chain probe   route hook output
//		tcp dport PORT tcp flags syn / syn,ack meta mark 0 meta mark set 0x20
//	chain refuse  filter hook output
//		meta mark 0x20 rt nexthop 192.0.0.8 reject with tcp reset
//		meta mark 0x20 tcp sequence != @begun add @young { tcp sequence } add @begun { tcp sequence }
//		meta mark 0x20 tcp sequence @begun tcp sequence != @young reject with tcp reset
//		meta mark 0x20 meta mark set 0
//
// Both chains come before every other, so that no other sees the mark.
var resetTable = &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "nestfs"}

const (
	firstPriority = -400
	young, begun  = "young", "begun"
	// youngFor is how long an attempt is left alone. It ends between TCP's SYNs at 5 (since Linux 6.5) and 7 seconds.
	youngFor = 6 * time.Second
	// begunFor must last until that SYN.
	begunFor = 30 * time.Second
	// maxAttempts is the size of each set. An attempt that finds no room is left alone.
	maxAttempts = 4096
)

var serverPorts = []uint16{protocol.NFSPort, protocol.PortmapPort, protocol.LockPort}

func probeRules() (rules []clause) {
	for _, port := range serverPorts {
		rules = append(rules, slices.Concat(toPort(port), isSYN(), hasMark(0), setMark(probeMark)))
	}
	return rules
}

func refuseRules() []clause {
	return []clause{
		slices.Concat(hasMark(probeMark), equal(&expr.Rt{Key: expr.RtNexthop4, Register: 1}, deadGateway), reset()),
		slices.Concat(hasMark(probeMark), attemptNotIn(begun), addAttempt(young), addAttempt(begun)),
		slices.Concat(hasMark(probeMark), attemptIn(begun), attemptNotIn(young), reset()),
		slices.Concat(hasMark(probeMark), setMark(0)),
	}
}

func attemptSet(name string, keep time.Duration) *nftables.Set {
	return &nftables.Set{
		Table: resetTable, Name: name, KeyType: nftables.TypeInteger, Size: maxAttempts,
		Dynamic: true, HasTimeout: true, Timeout: keep,
	}
}

func ensureResets() error {
	var conn nftables.Conn
	if _, err := conn.GetSetByName(resetTable, begun); err == nil {
		return nil
	}
	conn.AddTable(resetTable)
	err := errors.Join(conn.AddSet(attemptSet(young, youngFor), nil), conn.AddSet(attemptSet(begun, begunFor), nil))
	if err != nil {
		return fmt.Errorf("describe the nftables sets: %w", err)
	}
	addOutputChain(&conn, resetTable, "probe", nftables.ChainTypeRoute, firstPriority, probeRules())
	addOutputChain(&conn, resetTable, "refuse", nftables.ChainTypeFilter, firstPriority+1, refuseRules())
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("add the nftables table %s; run modprobe nft_reject_ipv4 on the host: %w",
			resetTable.Name, err)
	}
	return nil
}

func removeResets() error {
	var conn nftables.Conn
	if _, err := conn.ListTableOfFamily(resetTable.Name, resetTable.Family); err != nil {
		return nil
	}
	conn.DelTable(resetTable)
	return conn.Flush()
}

// resetEverything answers each packet for a server with a reset, under IPv4 and IPv6.
func resetEverything() error {
	var conn nftables.Conn
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "nestfs-cut"})
	var rules []clause
	for _, port := range serverPorts {
		rules = append(rules, slices.Concat(toPort(port), reset()))
	}
	addOutputChain(&conn, table, "refuse", nftables.ChainTypeFilter, firstPriority, rules)
	return conn.Flush()
}

func addOutputChain(conn *nftables.Conn, table *nftables.Table, name string, kind nftables.ChainType,
	priority nftables.ChainPriority, rules []clause,
) {
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: name, Type: kind, Hooknum: nftables.ChainHookOutput, Priority: &priority,
	})
	for _, rule := range rules {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	}
}
