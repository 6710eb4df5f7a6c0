//go:build linux

package nfsserver

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
)

// agentWait is how long after the server's start an agent may take to introduce itself.
const agentWait = 5 * time.Minute

var errNotTheAgent = errors.New("the key is not that of the client's agent")

// TrustAgents gives the server a way to learn the keys of the agents on machines with
// a host name, as statd.PublicKey gives them. Once a name has a key, nobody else can
// report a restart under it. Without a key, that takes only the address that holds the
// locks. Keys must not block.
func (s *Server) TrustAgents(keys func(client string) []string) { s.agentKeys.Store(&keys) }

// agentIntroduced frees the locks that a client took before it last started, from
// any address that its agent has spoken from. So a namesake elsewhere keeps its own.
func (s *Server) agentIntroduced(n nsm.Notice, key string) (settled bool, _ error) {
	known := s.agents.of(n.Client)
	trusted := s.trustedKeys(n.Client, known)
	vouched := slices.Contains(trusted, key)
	if len(trusted) > 0 && !vouched {
		s.impostorLog.Do(func() {
			s.log.Warn("refused a restart notice, as its key is not the one that the client's Node gives; "+
				"the key of a new agent counts once kubelet has registered it", "client", n.Client, "from", n.From)
		})
		return false, errNotTheAgent
	}
	addresses := []netip.Addr{n.From}
	for _, a := range known {
		if a.Key == key {
			addresses = append(addresses, a.Address)
		}
	}
	err := s.agents.add(agent{n.Client, key, n.From, vouched})
	if err != nil {
		s.log.Error("cannot record that a client has an agent; the agent will try again",
			"client", n.Client, "error", err)
	}
	freed := s.locks.ReleaseRestarted(n.Client, addresses, n.Started)
	isOnlyOne := vouched && len(trusted) == 1
	if isOnlyOne {
		freed += s.locks.Place(n.Client, n.From, n.Started)
	}
	s.logRestart(n, freed)
	return isOnlyOne || !s.locks.HasUnplaced(n.Client), err
}

// trustedKeys returns the keys that are vouched for under a name. The record stands
// in while none is, as when the API server is away, or the node has only just started.
func (s *Server) trustedKeys(client string, known []agent) (keys []string) {
	if published := s.agentKeys.Load(); published != nil {
		keys = (*published)(client)
	}
	if len(keys) > 0 {
		return keys
	}
	for _, a := range known {
		if a.Vouched && !slices.Contains(keys, a.Key) {
			keys = append(keys, a.Key)
		}
	}
	return keys
}

// clientRestarted acts on statd's notice, and on FREE_ALL. Those prove nothing, so
// they free only what was locked from their own address.
//
// A node's own statd gives no uptime, and repeats its notice for 15 minutes. So
// the notice can come after the node has taken new locks, which it would free
// too. Where an agent will tell of the same restart, we wait for that.
func (s *Server) clientRestarted(n nsm.Notice) {
	known := s.agents.of(n.Client)
	// Anyone can have an entry made for their own address, which must not silence another's statd.
	hasAgent := len(s.trustedKeys(n.Client, known)) > 0 ||
		slices.ContainsFunc(known, func(a agent) bool { return a.Address == n.From || a.Key == "" })
	if hasAgent {
		s.ignoredLog.Do(func() {
			s.log.Info("ignored a restart notice from a client that has an agent; if it no longer has one, "+
				"run nestfs locks release while none of its programs holds a lock", "client", n.Client, "from", n.From)
		})
		return
	}
	s.logRestart(n, s.locks.ReleaseRestarted(n.Client, []netip.Addr{n.From}, n.Started))
}

func (s *Server) logRestart(n nsm.Notice, freed int) {
	if freed > 0 {
		s.log.Info("freed the locks of a client that has restarted", "client", n.Client, "from", n.From, "locks", freed)
	}
}

// expectsAgent reports whether an agent is likely to be vouched for under a name soon.
func (s *Server) expectsAgent(client string) bool {
	return s.agentKeys.Load() != nil && time.Since(s.locksOpened) < agentWait && len(s.agents.of(client)) > 0
}
