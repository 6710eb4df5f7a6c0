//go:build linux

package lifeline

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/protocol"
)

// In the terms of ip(8), this file sets up:
//
//	rule pref 0 from 0.0.0.0/32 ipproto tcp dport 2049 lookup 204 suppress_ifgroup G   # and 111
//	rule pref 0 fwmark 0x20 lookup 205 suppress_ifgroup G
//	route default dev nestfs-alive table 204                                           # and 205
//	route blackhole default metric 1 table 204
//	route default via 192.0.0.8 dev lo onlink metric 1 table 205
const (
	connectTable = 204
	probeTable   = 205
	// owner, as their protocol, tells our routes and rules from others' in the same tables.
	owner = 204
	// probeMark is on a SYN only while the firewall asks for its route.
	probeMark = 0x20
)

var (
	// connectPorts are those to which a dead node may not even begin to connect.
	connectPorts = []uint16{protocol.NFSPort, protocol.PortmapPort}
	everywhere   = &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)}
	// unbound matches only connect(2), as a connection that is open has a source address.
	unbound = &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(32, 32)}
	// deadGateway is the next hop of a dead node's SYNs. RFC 7600 reserves it as a dummy.
	deadGateway = net.IPv4(192, 0, 0, 8).To4()
)

func newRule(family int) *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Priority, rule.Protocol = family, 0, owner
	return rule
}

func portRule(family int, port uint16) *netlink.Rule {
	rule := newRule(family)
	rule.IPProto, rule.Dport = unix.IPPROTO_TCP, netlink.NewRulePortRange(port, port)
	return rule
}

func rules() []*netlink.Rule {
	probe := newRule(unix.AF_INET)
	probe.Mark, probe.Table, probe.SuppressIfgroup = probeMark, probeTable, linkGroup
	all := []*netlink.Rule{probe}
	for _, port := range connectPorts {
		connect := portRule(unix.AF_INET, port)
		connect.Src, connect.Table, connect.SuppressIfgroup = unbound, connectTable, linkGroup
		all = append(all, connect)
	}
	return all
}

// routes has those through the link before those that they hide.
func routes(link int) []netlink.Route {
	const loopback = 1 // its index in every namespace
	return []netlink.Route{
		{Table: connectTable, LinkIndex: link},
		{Table: probeTable, LinkIndex: link},
		{Table: connectTable, Priority: 1, Type: unix.RTN_BLACKHOLE},
		{Table: probeTable, Priority: 1, LinkIndex: loopback, Gw: deadGateway, Flags: unix.RTNH_F_ONLINK},
	}
}

// ensureRoutes adds the rules last.
func ensureRoutes(link netlink.Link) error {
	for _, route := range routes(link.Attrs().Index) {
		route.Dst, route.Protocol = everywhere, owner
		if err := netlink.RouteAdd(&route); err != nil && err != unix.EEXIST {
			return fmt.Errorf("add a route to table %d: %w", route.Table, err)
		}
	}
	if err := addRules(rules()...); err != nil {
		return err
	}
	if _, err := netlink.LinkByName("kube-ipvs0"); err != nil {
		return nil
	}
	return precedeLocal(unix.AF_INET)
}

func addRules(rules ...*netlink.Rule) error {
	for _, rule := range rules {
		if err := netlink.RuleAdd(rule); err != nil && err != unix.EEXIST {
			return fmt.Errorf("add a routing rule: %w", err)
		}
	}
	return nil
}

// precedeLocal moves the kernel's rule for local addresses behind ours, which
// have its priority. Under IPVS, a Service's address is a local one.
func precedeLocal(family int) error {
	all, err := netlink.RuleList(family)
	if err != nil {
		return fmt.Errorf("list the routing rules: %w", err)
	}
	if !localHidesOurs(all) {
		return nil
	}
	// A rule goes behind those of its priority. Its twin stands in meanwhile.
	local, twin := newRule(family), newRule(family)
	local.Table, local.Protocol = unix.RT_TABLE_LOCAL, unix.RTPROT_KERNEL
	twin.Table, twin.Protocol = unix.RT_TABLE_LOCAL, unix.RTPROT_STATIC
	if err := addRules(twin); err != nil {
		return err
	}
	_ = netlink.RuleDel(local) // it is missing if an earlier try was cut short
	if err := addRules(local); err != nil {
		return err
	}
	return netlink.RuleDel(twin)
}

func localHidesOurs(all []netlink.Rule) bool {
	i := slices.IndexFunc(all, func(r netlink.Rule) bool { return r.Table == unix.RT_TABLE_LOCAL })
	return i >= 0 && slices.ContainsFunc(all[i+1:], func(r netlink.Rule) bool { return r.Protocol == owner })
}

// removeRoutes removes the rules, and only then the routes.
func removeRoutes() error {
	for _, rule := range rules() {
		if err := netlink.RuleDel(rule); err != nil && err != unix.ENOENT {
			return fmt.Errorf("remove a routing rule: %w", err)
		}
	}
	ours := &netlink.Route{Protocol: owner, Table: unix.RT_TABLE_UNSPEC}
	found, err := netlink.RouteListFiltered(unix.AF_INET, ours, netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_TABLE)
	for _, route := range found {
		if route.Table == connectTable || route.Table == probeTable {
			route.Flags &= unix.RTNH_F_ONLINK // the kernel refuses those that it sets itself
			err = errors.Join(err, netlink.RouteDel(&route))
		}
	}
	if err != nil {
		return fmt.Errorf("remove the routes: %w", err)
	}
	return nil
}
