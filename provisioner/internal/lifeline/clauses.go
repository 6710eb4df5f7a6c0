//go:build linux

package lifeline

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A clause is a match or an action in a firewall rule, or several in a row.
type clause = []expr.Any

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

func attemptIn(set string) clause {
	return clause{sequence(), &expr.Lookup{SourceRegister: 1, SetName: set}}
}

func attemptNotIn(set string) clause {
	return clause{sequence(), &expr.Lookup{SourceRegister: 1, SetName: set, Invert: true}}
}

func addAttempt(set string) clause {
	return clause{sequence(), &expr.Dynset{SrcRegKey: 1, SetName: set, Operation: unix.NFT_DYNSET_OP_ADD}}
}
