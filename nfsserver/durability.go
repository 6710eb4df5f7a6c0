//go:build linux

package nfsserver

import (
	"fmt"

	"github.com/nestfs/nestfs/nfsserver/internal/volume"
)

// Durability says what survives a power cut. Killing the process loses nothing
// that was acknowledged, in either mode.
type Durability string

const (
	// Strict syncs every change and every lock before it is answered. Only
	// an unstable write waits for its commit.
	Strict Durability = "strict"
	// None syncs nothing.
	None Durability = "none"
)

var durabilities = map[Durability]volume.Durability{Strict: volume.Strict, None: volume.None}

// ParseDurability returns the mode with a name. Classes, PVs and volumes'
// records may also say "standard", which means the default.
func ParseDurability(name string) (Durability, error) {
	switch mode := Durability(name); mode {
	case Strict, None:
		return mode, nil
	case "standard":
		return Strict, nil
	}
	return "", fmt.Errorf("there is no durability %q; use strict or none", name)
}
