//go:build linux

package locks

import (
	"bytes"
	"cmp"
	"math"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

// A File is what is locked, as one export names it.
type File struct {
	Export export.ID
	Ref    inode.Ref
}

// An Owner is a process on a client.
type Owner struct {
	Client string // its host name
	SVID   uint32
	// Machine tells version 3 clients of one name apart; see Identify. It is 0 in
	// a lock that is unplaced: one whose machine the journal does not have.
	Machine uint64
	// Only an NFSv4 client's processes have a Lease, and a Name within it.
	Lease Lease
	Name  string
}

// A Lease stands for one run of an NFSv4 client.
type Lease struct {
	Client ClientKey
	Boot   uint64 // the client's verifier, which changes when it restarts
}

// A ClientKey is a hash of what an NFSv4 client calls itself.
type ClientKey [16]byte

// IsLeased reports whether the owner's locks depend on a lease.
func (o Owner) IsLeased() bool { return o.Lease != Lease{} }

func (o Owner) isUnplaced() bool { return o.Machine == 0 && !o.IsLeased() }

// withoutProcess returns what all owners on one machine have in common.
func (o Owner) withoutProcess() Owner {
	o.SVID, o.Name = 0, ""
	return o
}

func (o Owner) compare(other Owner) int {
	if order := cmp.Or(cmp.Compare(o.Client, other.Client), cmp.Compare(o.SVID, other.SVID)); order != 0 {
		return order
	}
	return cmp.Or(
		cmp.Compare(o.Machine, other.Machine),
		bytes.Compare(o.Lease.Client[:], other.Lease.Client[:]),
		cmp.Compare(o.Lease.Boot, other.Lease.Boot),
		cmp.Compare(o.Name, other.Name),
	)
}

// A Lock covers the bytes from First to Last, both included.
type Lock struct {
	Owner
	First, Last uint64
	Exclusive   bool
	// Asked is when its owner last asked for any part of it, in milliseconds
	// since 1970. The Manager sets it.
	Asked int64
}

// Held is a lock on a file.
type Held struct {
	File File
	Lock
}

// Length returns the number of bytes, or 0 for a lock that reaches past any end of the file.
func (l Lock) Length() uint64 {
	if l.Last == math.MaxUint64 {
		return 0
	}
	return l.Last - l.First + 1
}

func (l Lock) overlaps(other Lock) bool { return l.First <= other.Last && other.First <= l.Last }

// excludes reports whether two locks on one file cannot both be held.
func (l Lock) excludes(other Lock) bool {
	return l.overlaps(other) && (l.Exclusive || other.Exclusive) && l.Owner != other.Owner
}

// continues reports whether l is of the same owner and kind as before, and
// begins at the next byte.
func (l Lock) continues(before Lock) bool {
	return l.Owner == before.Owner && l.Exclusive == before.Exclusive && l.First == before.Last+1
}

// between returns l with another range.
func (l Lock) between(first, last uint64) Lock {
	l.First, l.Last = first, last
	return l
}
