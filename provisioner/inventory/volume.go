// Package inventory shows one server's volumes to its operator, who lists, borrows, restores and purges them.
package inventory

import "time"

// A State is where a volume is in its life.
type State string

// The states.
const (
	Live     State = "live"     // it has a claim, or one is on its way
	Reserved State = "reserved" // it was restored for a claim that has not been made
	Retained State = "retained" // its claim is gone and its PV is kept
	Archived State = "archived" // its claim is gone and its data is in the archive
	Orphaned State = "orphaned" // its PV is gone and its data is left
	Lost     State = "lost"     // its data is gone
	Unknown  State = "unknown"  // the API server did not say
	Snapshot State = "snapshot" // it is a copy that never changes
)

// A Volume is a volume as an operator sees it.
type Volume struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Claim is the one that it has or last had, as namespace/name.
	Claim string `json:"claim"`
	Block bool   `json:"block"`
	Size  int64  `json:"size"`
	Used  int64  `json:"used"`
	// Archive is its directory's name in the archive, if it is there.
	Archive string `json:"archive,omitempty"`
	// A snapshot has the VolumeSnapshot that it was taken for, as namespace/name,
	// the handle that imports it, and the instant that it shows.
	Snapshot string    `json:"snapshot,omitempty"`
	Handle   string    `json:"handle,omitempty"`
	Instant  time.Time `json:"instant,omitzero"`
}
