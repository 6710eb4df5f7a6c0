//go:build linux

package status

import (
	"fmt"
	"slices"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/units"
	"github.com/nestfs/nestfs/nfsserver"
)

const (
	// nearlyFullPercent is where the chart's alert fires too.
	nearlyFullPercent = 90
	// With less room than a client's largest write, writes begin to fail.
	largestWrite = 1 << 20
	smallestFile = 4096
	// A disk with this much room is not nearly full, however large it is.
	ampleDiskRoom = 10 << 30
)

// A claim is a volume as the page shows it.
type claim struct {
	Name string
	nfsserver.Usage
	nfsserver.Condition
}

func (c claim) Percent() int64 { return int64(min(100, 100*float64(c.Bytes)/float64(c.Limit))) }

func (c claim) IsFull() bool {
	return c.Counted && c.Limit > 0 && c.Limit-c.Bytes < max(smallestFile, min(largestWrite, c.Limit/100))
}

func (c claim) IsNearlyFull() bool {
	return c.Counted && c.Limit > 0 && c.Percent() >= nearlyFullPercent
}

// A problem is what is wrong and where, with a remedy.
type problem struct {
	// Failing says that clients meet it now. Otherwise it is a warning.
	Failing      bool
	What, Remedy string
}

// A checkup is all that the server's health is judged from.
type checkup struct {
	standalone, readOnly bool
	disk                 nfsserver.Disk
	claims               []claim
	unserved             []string
	errorsByStatus       map[string]int
}

// problems returns the failures, and then the warnings.
func (c checkup) problems() []problem {
	if c.disk.Missing { // which explains all else
		return []problem{{true, "The data directory is gone, so every mount fails.",
			"Put it back, and restart the server."}}
	}
	found := slices.Concat(c.diskProblems(), c.claimProblems(), c.callProblems())
	failures := slices.DeleteFunc(slices.Clone(found), func(p problem) bool { return !p.Failing })
	return append(failures, slices.DeleteFunc(found, func(p problem) bool { return p.Failing })...)
}

func (c checkup) diskProblems() []problem {
	const remedy = "Grow the disk, or delete data."
	free, size := c.disk.FreeBytes, c.disk.Bytes
	switch {
	case size == 0 || c.readOnly:
	case free < largestWrite:
		return []problem{{true, "The server's disk is full.", remedy}}
	case free < min(ampleDiskRoom, size/100*(100-nearlyFullPercent)):
		what := fmt.Sprintf("The server's disk is nearly full: %s of %s is free.", units.Bytes(free), units.Bytes(size))
		return []problem{{false, what, remedy}}
	}
	return nil
}

func (c checkup) claimProblems() (found []problem) {
	for _, name := range c.unserved {
		found = append(found, problem{true, "The claim " + name + " cannot be served.", "Its events say why."})
	}
	for _, v := range c.claims {
		subject, makeRoom := "The claim "+v.Name, "Raise its request, or delete data with nestfs du and rm."
		if c.standalone {
			subject, makeRoom = "The export", "Raise --size, or delete data."
		}
		switch {
		case v.Missing:
			found = append(found, problem{true, subject + " has lost its directory.", "Put that back on the disk."})
		case v.ReadOnly: // it needs no room
		case v.IsFull():
			found = append(found, problem{true, subject + " is full.", makeRoom})
		case v.IsNearlyFull():
			found = append(found, problem{false, fmt.Sprintf("%s is %d%% full.", subject, v.Percent()), makeRoom})
		}
	}
	return found
}

func (c checkup) callProblems() (found []problem) {
	for _, kind := range []struct {
		status string
		problem
	}{
		{"EIO", problem{true, "Calls that met an I/O error", "Read the server's log, and check its disk."}},
		{"ENOSPC", problem{false, "Calls that found no room", "A volume or the server's disk was full."}},
		{mountFailed, problem{false, "Mounts that were refused", "The server's log says why."}},
	} {
		if n := c.errorsByStatus[kind.status]; n > 0 {
			kind.What = fmt.Sprintf("%s in the last minute: %d.", kind.What, n)
			found = append(found, kind.problem)
		}
	}
	return found
}
