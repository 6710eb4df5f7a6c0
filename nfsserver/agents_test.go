//go:build linux

package nfsserver

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"hash/crc32"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
	"github.com/nestfs/nestfs/test/must"
)

// An agentKey stands for the agent of a machine called alice.
type agentKey byte

const ours, theirs agentKey = 1, 2

// longAgo is the uptime of a greeting, which frees nothing.
const longAgo = time.Duration(math.MaxInt64)

func (k agentKey) private() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(k)}, ed25519.SeedSize))
}

func (f *fixture) introduce(k agentKey, from string, uptime time.Duration) (settled bool, _ error) {
	return nsm.Introduce(f.monitorAt(from), "alice", k.private(), func() (time.Duration, error) { return uptime, nil })
}

// inCluster restarts the server as one to which Nodes give these keys for alice.
func (f *fixture) inCluster(keys ...agentKey) {
	byClient := map[string][]string{}
	for _, k := range keys {
		byClient["alice"] = append(byClient["alice"], nsm.Key(k.private().Public().(ed25519.PublicKey)))
	}
	f.restart()
	f.server.TrustAgents(func(client string) []string { return byClient[client] })
}

func TestAnAgentFreesItsMachinesOldLocksFromANewAddress(t *testing.T) {
	f := serve(t, &fixture{})
	old, namesakes, fresh := f.file(f.root, "old", ""), f.file(f.root, "namesakes", ""), f.file(f.root, "fresh", "")
	must.Get(f.introduce(ours, here, longAgo))(t)
	must.Equal(t, "its lock", f.linuxAt(here, 0x1234_5678).lock(old), wire.NLMGranted)
	must.Equal(t, "a namesake's", f.linuxAt(there, 0x9abc_def0).lock(namesakes), wire.NLMGranted)
	f.restart()

	must.Get(f.introduce(theirs, elsewhere, 0))(t)
	must.Equal(t, "locks after a stranger's notice", len(f.server.Locks()), 2)
	must.Get(f.introduce(ours, elsewhere, time.Hour))(t)
	must.Equal(t, "locks after a start that came before them", len(f.server.Locks()), 2)
	must.Equal(t, "settled", must.Get(f.introduce(ours, elsewhere, 0))(t), true)
	must.OK(t, f.TestLock(old, bob))
	must.Is(t, "the namesake's lock", f.TestLock(namesakes, bob), unix.EAGAIN)

	f.server.ReleaseLocks("alice") // a node that is marked out of service may start again, agent and all
	must.OK(t, f.clientAt(elsewhere).Lock(fresh, alice, false))
	f.restart()
	for name, send := range plainNotices {
		must.OK(t, send(f.monitorAt(elsewhere)))
		must.Is(t, "a new lock, after "+name+" has come late", f.TestLock(fresh, bob), unix.EAGAIN)
	}
}

func TestAStrangersAgentDoesNotSilenceAClientsStatd(t *testing.T) {
	f := serve(t, &fixture{})
	h := f.file(f.root, "f", "")
	must.OK(t, f.clientAt(here).Lock(h, alice, false))
	must.Get(f.introduce(theirs, there, 0))(t)
	must.OK(t, nsm.Notify(f.monitorAt(here), "alice", 3, 0))
	must.OK(t, f.TestLock(h, bob))
}

func TestAPodAtItsNodesAddressCannotSpeakForTheNode(t *testing.T) {
	f := serve(t, &fixture{})
	log, h := f.logged(), f.file(f.root, "f", "")
	must.OK(t, f.clientAt(here).Lock(h, alice, false))
	forge := func(when string) {
		t.Helper()
		must.Is(t, "its agent's notice "+when, must.ErrOf(f.introduce(theirs, here, 0)), nsm.ErrNotRecorded)
		for _, send := range plainNotices {
			must.OK(t, send(f.monitorAt(here)))
		}
		must.Is(t, "the lock "+when, f.TestLock(h, bob), unix.EAGAIN)
	}
	f.inCluster(ours)
	forge("before the agent has called")
	mentions(t, log(), "refused a restart notice", "client=alice from="+here)
	must.Get(f.introduce(ours, here, longAgo))(t)

	f.inCluster()
	forge("while the API server is away")
	must.Get(f.introduce(ours, there, 0))(t)
	must.OK(t, f.TestLock(h, bob))
}

func TestTwoNodesWithOneHostNameFreeOnlyTheirOwnLocks(t *testing.T) {
	f := serve(t, &fixture{})
	a, b := f.file(f.root, "a", ""), f.file(f.root, "b", "")
	f.inCluster(ours, theirs)
	must.Get(f.introduce(ours, here, longAgo))(t)
	must.Get(f.introduce(theirs, there, longAgo))(t)
	must.OK(t, f.clientAt(here).Lock(a, alice, false))
	must.OK(t, f.clientAt(there).Lock(b, alice, false))
	must.Get(f.introduce(ours, elsewhere, 0))(t)
	must.OK(t, f.TestLock(a, bob))
	must.Is(t, "the other node's lock", f.TestLock(b, bob), unix.EAGAIN)
}

// upgraded returns a server whose last release left a shared lock of alice's on a file.
func upgraded(t *testing.T, hadAgent bool) (*fixture, handle) {
	f := serve(t, &fixture{})
	h := f.file(f.root, "f", "")
	f.stop()
	record := slices.Concat([]byte(h[1:]), texts("alice"), words(1, 0, 0, math.MaxUint32, math.MaxUint32, 0),
		binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(-time.Hour).UnixMilli())), words(1))
	journal := slices.Concat([]byte("nestlock"), words(1), texts(string(record)), words(crc32.ChecksumIEEE(record)))
	must.OK(t, os.WriteFile(f.path(DefaultStateDir, "locks.journal"), journal, 0o600))
	if hadAgent {
		must.OK(t, os.WriteFile(f.path(DefaultStateDir, "agents.json"), []byte(`{"format":1,"data":["alice"]}`), 0o600))
	}
	f.start()
	return f, h
}

func TestALockFromAnOldJournal(t *testing.T) {
	t.Run("is freed by no notice that nobody vouches for", func(t *testing.T) {
		f, h := upgraded(t, false)
		for _, send := range plainNotices {
			must.OK(t, send(f.monitorAt(there)))
		}
		must.Equal(t, "settled", must.Get(f.introduce(theirs, there, 0))(t), false)
		must.Is(t, "the lock", f.TestLock(h, bob), unix.EAGAIN)
	})
	t.Run("keeps out a caller that may be its holder, which can unlock it", func(t *testing.T) {
		f, h := upgraded(t, false)
		holder := f.linuxAt(here, 0x1234_5678)
		must.Equal(t, "an exclusive lock", holder.lock(h), wire.NLMDenied)
		must.Equal(t, "the unlock", holder.unlock(h), wire.NLMGranted)
		must.OK(t, f.TestLock(h, bob))
	})
	t.Run("is not unlocked once two machines have its name", func(t *testing.T) {
		f, h := upgraded(t, false)
		must.Equal(t, "a test", f.linuxAt(here, 0x1234_5678).call(wire.NLMTest, h, false), wire.NLMGranted)
		f.linuxAt(there, 0x9abc_def0).unlock(h)
		must.Is(t, "the lock", f.TestLock(h, bob), unix.EAGAIN)
	})
	t.Run("goes to the machine whose agent is vouched for", func(t *testing.T) {
		f, h := upgraded(t, true)
		f.inCluster(ours)
		holder := f.linuxAt(here, 0x1234_5678)
		must.Equal(t, "before the agent has called", holder.lock(h), wire.NLMGracePeriod)
		must.Equal(t, "settled", must.Get(f.introduce(ours, here, 2*time.Hour))(t), true)
		namesake := f.linuxAt(there, 0x9abc_def0)
		must.Equal(t, "a namesake's lock", namesake.lock(h), wire.NLMDenied)
		namesake.unlock(h)
		must.Is(t, "after its unlock", f.TestLock(h, bob), unix.EAGAIN)
		must.Equal(t, "the holder's test", holder.call(wire.NLMTest, h, true), wire.NLMGranted)

		f.restart()
		holder.conn = f.dialFrom(elsewhere)
		must.Equal(t, "its exclusive lock", holder.lock(h), wire.NLMGranted)
		must.Equal(t, "locks", len(f.server.Locks()), 1)
	})
	t.Run("is freed when that machine restarts", func(t *testing.T) {
		f, h := upgraded(t, true)
		f.inCluster(ours)
		must.Get(f.introduce(ours, there, time.Minute))(t)
		must.OK(t, f.TestLock(h, bob))
	})
}

func TestASweepFreesOnlyDeadClientsLocksOnDeletedFiles(t *testing.T) {
	f := serve(t, &fixture{})
	carol := must.Get(f.clientAt(here).Version41("carol"))(t)
	must.OK(t, carol.Lock(f.file(f.root, "kept", ""), alice, false))
	must.OK(t, carol.Lock(f.file(f.root, "deleted", ""), alice, false))
	must.OK(t, f.Remove(f.root, "deleted"))
	sweep := func() []Lock {
		f.server.clients.Sweep(t.Context(), f.server.isDeleted)
		return f.server.Locks()
	}
	must.Equal(t, "locks within the lease", len(sweep()), 2)
	f.passLease()
	left := sweep()
	must.Equal(t, "locks after it", len(left), 1)
	must.Equal(t, "the file", left[0].Path, "kept")
}
