//go:build linux

package nfsserver

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"sync"

	"github.com/nestfs/nestfs/nfsserver/statefile"
)

const (
	// Format 1 has only the clients' names.
	agentsFormat = 2
	// maxAgents bounds the record. Past it the oldest entry goes, and one that is
	// vouched for goes last. An agent that is running soon has its entry again.
	maxAgents = 4096
)

// An agent is an entry in the record: this key spoke for this client from this address.
type agent struct {
	Client  string     `json:"client"`
	Key     string     `json:"key,omitempty"`
	Address netip.Addr `json:"address"`
	// Vouched says that the key was known to be the client's; see TrustAgents.
	Vouched bool `json:"vouched,omitempty"`
}

// UnmarshalJSON reads an entry of either format.
func (a *agent) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, &a.Client)
	}
	type plain agent
	return json.Unmarshal(data, (*plain)(a))
}

// agents is the record of the agents that report their clients' restarts. It lets
// the server know an agent at a new address, and while the API server is away.
type agents struct {
	path string

	mu      sync.Mutex
	entries []agent // oldest first
	unsaved bool
}

func (as *agents) load(path string) (err error) {
	as.path = path
	as.entries, err = statefile.Load[[]agent](path, agentsFormat)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// of returns a client's entries.
func (as *agents) of(client string) (found []agent) {
	as.mu.Lock()
	defer as.mu.Unlock()
	for _, a := range as.entries {
		if a.Client == client {
			found = append(found, a)
		}
	}
	return found
}

// add puts an entry in place of the one for its client and address.
func (as *agents) add(entry agent) error {
	as.mu.Lock()
	defer as.mu.Unlock()
	if slices.Contains(as.entries, entry) && !as.unsaved {
		return nil
	}
	as.entries = slices.DeleteFunc(as.entries, func(a agent) bool {
		return a.Client == entry.Client && a.Address == entry.Address
	})
	as.entries = append(as.entries, entry)
	if len(as.entries) > maxAgents {
		oldest := max(0, slices.IndexFunc(as.entries, func(a agent) bool { return !a.Vouched }))
		as.entries = slices.Delete(as.entries, oldest, oldest+1)
	}
	err := statefile.Save(as.path, agentsFormat, as.entries)
	as.unsaved = err != nil
	return err
}
