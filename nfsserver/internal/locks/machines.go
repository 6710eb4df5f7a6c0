//go:build linux

package locks

import (
	"errors"
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

const (
	// maxMachines bounds those that hold locks, or have called within idleMachine.
	maxMachines = 4096
	idleMachine = time.Minute

	// How far a Linux client's XID may be from its last one. A namesake is within
	// xidReach one time in 30,000. A machine's first call to this process may be
	// farther, if it is from the same address, as a power cut can take recent records.
	xidReach, xidReachAfterCut = 1 << 15, 1 << 22
	// xidStep is how far a machine's XID moves before the journal hears of it.
	xidStep = 1 << 10
)

// ErrInDoubt reports a caller that seems to be a machine which is still connected
// from another address. That is settled once the old connection is found dead.
var ErrInDoubt = errors.New("the client is still connected from another address")

// A Conn is a client's connection. Two are equal only if they are the same one.
type Conn interface{ IsOpen() bool }

// A Caller is what a version 3 call shows of the machine that made it.
type Caller struct {
	Client  string
	Address netip.Addr
	Conn    Conn
	XID     uint32
	// Counts says that the client numbers its calls as Linux does: from a random
	// start, and on across every new connection for as long as it holds a lock.
	Counts bool
}

// A sighting is what the journal keeps of a machine.
type sighting struct {
	machine Owner // with no process
	address netip.Addr
	xid     uint32
	counts  bool
}

// A machine is one client's kernel, in one of its runs.
type machine struct {
	sighting
	conn  Conn // of its last call, if that came to this process
	heard time.Time
	// recorded is its last sighting in the journal, if the journal is sure to have one.
	recorded sighting
}

func (c *machine) isConnected() bool { return c.conn != nil && c.conn.IsOpen() }

func (c *machine) isRecorded() bool { return c.recorded != sighting{} }

// hasStrayed reports whether the next process might not know the machine by its record.
func (c *machine) hasStrayed() bool {
	return c.address != c.recorded.address || c.counts != c.recorded.counts ||
		c.counts && xidDistance(c.xid, c.recorded.xid) >= xidStep
}

// xidDistance tries both byte orders, as Linux sends its counter as it lies in memory.
func xidDistance(a, b uint32) uint32 {
	ra, rb := bits.ReverseBytes32(a), bits.ReverseBytes32(b)
	return min(a-b, b-a, ra-rb, rb-ra)
}

// machines are the clients that may hold locks. The zero value is empty. The caller locks.
type machines struct {
	byClient map[string][]*machine // oldest first
	count    int
	pruned   time.Time
}

// of returns an owner's machine, or nil if that is not known.
func (ms *machines) of(o Owner) *machine {
	key := o.withoutProcess()
	for _, c := range ms.byClient[o.Client] {
		if c.machine == key {
			return c
		}
	}
	return nil
}

// named returns the version 3 machines that have a host name.
func (ms *machines) named(client string) (found []*machine) {
	for _, c := range ms.byClient[client] {
		if !c.machine.IsLeased() {
			found = append(found, c)
		}
	}
	return found
}

func (ms *machines) add(o Owner) *machine {
	if ms.byClient == nil {
		ms.byClient = map[string][]*machine{}
	}
	c := &machine{sighting: sighting{machine: o.withoutProcess()}}
	ms.byClient[o.Client] = append(ms.byClient[o.Client], c)
	ms.count++
	return c
}

// find returns the machine that a caller is, or nil for a new one. It goes by
// the best evidence first. To be taken for a new machine is the safe mistake:
// the caller is then kept out by its own locks.
func (ms *machines) find(caller Caller) (*machine, error) {
	namesakes := ms.named(caller.Client)
	continues := func(c *machine, reach uint32) bool {
		return c.counts && caller.Counts && xidDistance(c.xid, caller.XID) <= reach
	}
	for _, isCaller := range []func(*machine) bool{
		func(c *machine) bool { return c.isConnected() && c.conn == caller.Conn },
		func(c *machine) bool { return continues(c, xidReach) },
		func(c *machine) bool {
			return c.address == caller.Address && c.conn == nil && continues(c, xidReachAfterCut)
		},
		func(c *machine) bool { return c.address == caller.Address && !c.counts && !c.isConnected() },
	} {
		i := slices.IndexFunc(namesakes, isCaller)
		if i < 0 {
			continue
		}
		c := namesakes[i]
		if c.address != caller.Address && c.isConnected() {
			return nil, ErrInDoubt
		}
		return c, nil
	}
	return nil, nil
}

// prune forgets the idle machines that hold none of these locks.
func (ms *machines) prune(locks []Held) {
	holders := map[Owner]bool{}
	for _, held := range locks {
		holders[held.withoutProcess()] = true
	}
	for client, namesakes := range ms.byClient {
		kept := slices.DeleteFunc(namesakes, func(c *machine) bool {
			return !holders[c.machine] && time.Since(c.heard) > idleMachine
		})
		ms.count -= len(namesakes) - len(kept)
		ms.byClient[client] = kept
		if len(kept) == 0 {
			delete(ms.byClient, client)
		}
	}
}

func (ms *machines) sightings() []sighting {
	all := make([]sighting, 0, ms.count)
	for _, namesakes := range ms.byClient {
		for _, c := range namesakes {
			all = append(all, c.sighting)
		}
	}
	return all
}

// Identify returns the Owner.Machine of a version 3 caller, which must have shown that it knows a volume.
func (m *Manager) Identify(caller Caller) (uint64, error) {
	id, recorded, err := m.identify(caller)
	if recorded {
		m.journal.prepare() // calls that take no lock must not grow it without end
	}
	return id, err
}

func (m *Manager) identify(caller Caller) (id uint64, recorded bool, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, err := m.machines.find(caller)
	if err == nil && c == nil {
		c, err = m.admit(Owner{Client: caller.Client, Machine: rand.Uint64() | 1})
	}
	if err != nil {
		return 0, false, err
	}
	c.xid, c.counts = caller.XID, caller.Counts
	recorded = m.hear(c, caller.Address, caller.Conn)
	m.adopt(c)
	return c.machine.Machine, recorded, nil
}

// Locate notes where a version 4 owner, whose lease tells its machine, is calling from.
func (m *Manager) Locate(o Owner, address netip.Addr, conn Conn) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.machines.of(o)
	if c == nil {
		c, err = m.admit(o)
	}
	if err == nil {
		m.hear(c, address, conn)
	}
	return err
}

// Knows reports whether an owner's machine has used locks.
func (m *Manager) Knows(o Owner) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.machines.of(o) != nil
}

func (m *Manager) admit(o Owner) (*machine, error) {
	if time.Since(m.machines.pruned) > idleMachine {
		m.machines.prune(m.heldOrAskedFor())
		m.machines.pruned = time.Now()
	}
	if m.machines.count >= maxMachines {
		return nil, m.full(o, machinesFull)
	}
	return m.machines.add(o), nil
}

func (m *Manager) heldOrAskedFor() []Held {
	locks := m.table.list()
	for _, r := range m.requests {
		locks = append(locks, Held{r.file, r.lock})
	}
	return locks
}

// hear notes a machine's call, and reports whether the journal was told.
func (m *Manager) hear(c *machine, address netip.Addr, conn Conn) (recorded bool) {
	c.address, c.conn, c.heard = address, conn, time.Now()
	if !c.isRecorded() || !c.hasStrayed() {
		return false
	}
	// It takes no sync. If a power cut takes it, the machine is still within reach of its last record.
	c.recorded = sighting{}
	if _, err := m.journal.add(c.sighting); err == nil {
		c.recorded = c.sighting
	}
	return true
}
