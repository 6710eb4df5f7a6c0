//go:build linux

package locks

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
	"github.com/nestfs/nestfs/nfsserver/statefile"
)

// contents are what was read from a journal.
type contents struct {
	table    table
	machines machines
	volumes  volumes
	format   uint32
	records  int
	end      int // of the last good record
	// Bytes that are no record: damaged ones have a good record after them, and
	// torn ones are at the end, where a crash leaves them.
	damaged, torn int
}

// replay rebuilds a table from every good record. A bad record's length cannot
// be trusted, so the next is sought byte by byte, and known by its checksum.
func replay(data []byte) (c contents, err error) {
	header := xdr.NewDecoder(data)
	magic, format := header.Fixed(len(journalMagic)), header.Uint32()
	if header.Err() != nil || string(magic) != journalMagic {
		return c, errors.New("it is not a lock journal; remove it to start with no locks")
	}
	if format > journalFormat {
		return c, fmt.Errorf("format %d: %w", format, statefile.ErrNewer)
	}
	c.format, c.end = format, len(data)-len(header.Rest())
	sightings, volumeByExport := map[Owner]sighting{}, map[export.ID]VolumeID{}
	for at, room := c.end, len(bytes.TrimRight(data, "\x00")); at < room; {
		next, size := decodeRecord(data[at:], format)
		switch next := next.(type) {
		case change:
			c.apply(next)
			volumeByExport[next.file.Export] = next.volume
		case sighting:
			sightings[next.machine] = next
		default:
			c.torn++
			at++
			continue
		}
		at += size
		c.records++
		c.end, c.damaged, c.torn = at, c.damaged+c.torn, 0
	}
	c.findMachines(sightings)
	for id := range c.table.countByExport {
		c.volumes.set(id, membership{volumeByExport[id], time.Now()})
	}
	return c, nil
}

func (c *contents) apply(next change) {
	if !next.set {
		c.table.clear(next.file, next.lock)
		return
	}
	// The lock was granted, so one in its way was freed by a record that is lost.
	// That needs no damage: an unlock goes ahead even if it cannot be recorded.
	// One that came through another export stays, as it may date from an older format.
	for {
		freed, found := c.table.conflict(next.file, next.lock)
		if !found {
			break
		}
		c.table.clear(next.file, freed.between(next.lock.First, next.lock.Last))
	}
	c.table.set(next.file, next.lock)
}

// findMachines keeps the machines that hold locks. A lock whose machine's record is lost becomes unplaced.
func (c *contents) findMachines(sightings map[Owner]sighting) {
	for _, l := range c.table.all() {
		if s, found := sightings[l.withoutProcess()]; found && c.machines.of(l.Owner) == nil {
			holder := c.machines.add(l.Owner)
			holder.sighting, holder.recorded = s, s
		}
	}
	for _, held := range c.table.drop(func(_ File, l Lock) bool {
		return l.Machine != 0 && c.machines.of(l.Owner) == nil
	}) {
		held.Machine = 0
		c.table.set(held.File, held.Lock)
	}
}
