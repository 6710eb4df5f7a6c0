package ganesha

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nestfs/nestfs/nfsserver/protocol"
)

func (e *Export) readSquash(b block, fallback string) {
	if value, set := b.values["squash"]; set || b.closed {
		value = cmp.Or(value, fallback)
		e.Squash = squashOf(value)
		if e.Squash == SquashUnknown {
			e.Squash = SquashRoot
			e.ignored = append(e.ignored, "Squash = "+value)
		}
	}
	if slices.ContainsFunc(b.nested["squash"], func(value string) bool { return squashOf(value) != SquashNone }) {
		e.Squash = SquashRoot // for some clients, and so for all
	}
}

func squashOf(value string) Squash {
	switch strings.ReplaceAll(strings.ToLower(value), "_", "") {
	case "norootsquash", "none", "noidsquash":
		return SquashNone
	case "root", "rootsquash", "rootid", "rootidsquash":
		return SquashRoot
	}
	return SquashUnknown
}

func (e *Export) readAccess(b block, fallback string) {
	access := cmp.Or(b.values["access_type"], fallback)
	hasClients := len(b.nested["clients"]) > 0
	barsWrites := func(value string) bool { return !strings.EqualFold(value, "rw") }
	// Without an Access_Type, clients that no block lists have no access.
	barsOthers := barsWrites(access) && (access != "" || hasClients)
	e.ReadOnly = barsOthers || slices.ContainsFunc(b.nested["access_type"], barsWrites)
	if access != "" && barsWrites(access) && !strings.EqualFold(access, "ro") {
		e.ignored = append(e.ignored, "Access_Type = "+access)
	}
	if hasClients {
		e.ignored = append(e.ignored, "CLIENT")
	}
}

const anyValue = "*"

// honoured has, by block, the settings that nestfs follows or has no need of, with the value that they must have.
var honoured = map[string]map[string]string{
	"export": {
		"export_id": anyValue, "path": anyValue, "filesystem_id": anyValue,
		"access_type": anyValue, "squash": anyValue, "sectype": "sys",
	},
	"export_defaults": {"access_type": anyValue, "squash": anyValue, "sectype": "sys"},
	"nfs_core_param": {
		"mnt_port": strconv.Itoa(protocol.MountPort), "nlm_port": strconv.Itoa(protocol.LockPort),
		"fsid_device": anyValue,
	},
	"nfsv4": {"grace_period": anyValue},
}

// ignoredValues returns a block's own settings that are not honoured.
func ignoredValues(b block) (ignored []string) {
	for _, key := range slices.Sorted(maps.Keys(b.values)) {
		value := b.values[key]
		wanted, known := honoured[b.name][key]
		isHonoured := known && (wanted == anyValue || strings.EqualFold(wanted, value))
		repeatsPath := key == "pseudo" && path.Clean(value) == path.Clean(b.values["path"])
		if !isHonoured && !repeatsPath {
			ignored = append(ignored, key+" = "+value)
		}
	}
	return ignored
}

func ignoredInExport(b block) []string {
	ignored := ignoredValues(b)
	for _, name := range b.nested["name"] {
		if !strings.EqualFold(name, "vfs") {
			ignored = append(ignored, "FSAL "+name)
		}
	}
	return ignored
}

// ignoredInServerBlock is for any block but an export.
func ignoredInServerBlock(b block) (ignored []string) {
	name := strings.ToUpper(b.name)
	for _, setting := range ignoredValues(b) {
		ignored = append(ignored, setting+" in "+name)
	}
	if len(b.nested) > 0 {
		ignored = append(ignored, "the blocks within "+name)
	}
	return ignored
}

// isPseudoRoot reports whether an export is the one that the provisioner writes for itself.
func isPseudoRoot(b block) bool {
	return b.values["export_id"] == "0" && (b.values["path"] == "/" || b.values["path"] == "/nonexistent")
}
