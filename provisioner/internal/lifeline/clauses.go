//go:build linux

package lifeline

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A clause is a match or an action in a firewall rule.
type clause = []expr.Any

// outputChain adds a chain, and returns the function that adds a rule to it.
func outputChain(conn *nftables.Conn, table *nftables.Table, name string, kind nftables.ChainType,
	priority nftables.ChainPriority,
) func(...clause) {
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: name, Type: kind, Hooknum: nftables.ChainHookOutput, Priority: &priority,
	})
	return func(clauses ...clause) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(clauses...)})
	}
}

// equal compares what load puts in register 1.
func equal(load expr.Any, value []byte) clause {
	return clause{load, &expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: value}}
}

func tcpField(offset, length uint32) expr.Any {
	return &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: length}
}

func toPort(port uint16) clause {
	return slices.Concat(
		equal(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, []byte{unix.IPPROTO_TCP}),
		equal(tcpField(2, 2), binary.BigEndian.AppendUint16(nil, port)),
	)
}

// isSYN does not match the answer to a SYN: any caller may happen to have the lock port's number as its own.
func isSYN() clause {
	const syn, ack = 0x02, 0x10
	flags := &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{syn | ack}, Xor: []byte{0}}
	return append(clause{tcpField(13, 1)}, equal(flags, []byte{syn})...)
}

func hasMark(mark uint32) clause {
	return equal(&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, binary.NativeEndian.AppendUint32(nil, mark))
}

func setMark(mark uint32) clause {
	return clause{
		&expr.Immediate{Register: 1, Data: binary.NativeEndian.AppendUint32(nil, mark)},
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1, SourceRegister: true},
	}
}

func reset() clause { return clause{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}} }

// sequence loads the sequence number, which all the SYNs of one attempt to connect share.
func sequence() expr.Any { return tcpField(4, 4) }

func attemptIn(set *nftables.Set) clause {
	return clause{sequence(), &expr.Lookup{SourceRegister: 1, SetName: set.Name}}
}

func attemptNotIn(set *nftables.Set) clause {
	return clause{sequence(), &expr.Lookup{SourceRegister: 1, SetName: set.Name, Invert: true}}
}

func addAttempt(set *nftables.Set) clause {
	return clause{sequence(), &expr.Dynset{SrcRegKey: 1, SetName: set.Name, Operation: unix.NFT_DYNSET_OP_ADD}}
}
