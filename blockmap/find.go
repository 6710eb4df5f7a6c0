//go:build linux

package blockmap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// virtioSerial is the length to which virtio and QEMU cut a serial number.
	virtioSerial = 20
	// scsiModel is the length to which SCSI cuts a model's name.
	scsiModel = 16
	digits    = "0123456789"
)

// A Disk is a block device with the marks that it can be found by.
type Disk struct {
	Device
	Serial string `json:"serial,omitempty"`
	WWID   string `json:"wwid,omitempty"`

	model     string
	namespace string // NVMe's number for it
}

// Disks returns the whole disks that the kernel has, without loop devices.
func Disks() ([]Disk, error) {
	devices, err := readDevices()
	var disks []Disk
	for _, d := range devices {
		if d.Major == loopMajor || attribute(d.Name, "partition") != "" {
			continue
		}
		serial := cmp.Or(attribute(d.Name, "serial"), attribute(d.Name, "device/serial"))
		if page := attribute(d.Name, "device/vpd_pg80"); serial == "" && len(page) > 4 {
			serial = page[4:] // SCSI's, after the page's header
		}
		wwid := cmp.Or(attribute(d.Name, "wwid"), attribute(d.Name, "device/wwid"))
		model, namespace := attribute(d.Name, "device/model"), attribute(d.Name, "nsid")
		disks = append(disks, Disk{d, strings.Trim(serial, " \x00"), strings.TrimSpace(wwid), model, namespace})
	}
	return disks, err
}

// A Query says which device is wanted. Exactly one field is set.
type Query struct {
	// Serial matches a disk's serial number, even if either was cut to 20 characters.
	Serial string
	// ID is a name that udev would put in /dev/disk/by-id, with or without that directory.
	ID string
	// Number is "major:minor".
	Number string
}

func (q Query) String() string {
	switch {
	case q.Serial != "":
		return "the disk with serial " + q.Serial
	case q.ID != "":
		return "the disk with id " + q.ID
	}
	return "device " + q.Number
}

// A notFoundError says which disks there were instead. It wraps ErrMissing.
type notFoundError struct {
	query Query
	seen  []Disk
}

func (e *notFoundError) Error() string {
	var seen []string
	for _, d := range e.seen {
		seen = append(seen, fmt.Sprintf("%s (serial %s)", d.Name, cmp.Or(d.Serial, "none")))
	}
	return fmt.Sprintf("%v did not appear; check that it is attached to this machine, which has: %s",
		e.query, cmp.Or(strings.Join(seen, ", "), "no disks"))
}

func (*notFoundError) Unwrap() error { return ErrMissing }

// Find waits for a device until ctx ends. It looks at least once.
func Find(ctx context.Context, q Query) (Device, error) {
	given := slices.DeleteFunc([]string{q.Serial, q.ID, q.Number}, func(s string) bool { return s == "" })
	if len(given) != 1 {
		return Device{}, errors.New("find a disk: give exactly one of its serial, its id and its number")
	}
	var found []Device
	var seen []Disk
	err := poll(ctx, func() (bool, error) {
		all, err := readDevices()
		if err == nil {
			seen, err = Disks()
		}
		found = q.match(seen, all)
		return len(found) > 0, err
	})
	switch {
	case err != nil && err == ctx.Err():
		return Device{}, &notFoundError{q, seen}
	case err != nil:
		return Device{}, err
	case len(found) > 1:
		return Device{}, fmt.Errorf("find %v: %w: %s and %s; give them serials that differ in the first %d characters",
			q, errAmbiguous, found[0].Name, found[1].Name, virtioSerial)
	}
	return found[0], nil
}

// match returns the devices that fit best: exactly, or else after cutting.
func (q Query) match(disks []Disk, all []Device) (found []Device) {
	if q.Number != "" {
		return slices.DeleteFunc(all, func(d Device) bool { return fmt.Sprint(d.Major, ":", d.Minor) != q.Number })
	}
	id, partition := filepath.Base(q.ID), ""
	if i := strings.LastIndex(id, "-part"); i >= 0 && strings.Trim(id[i+5:], digits) == "" {
		id, partition = id[:i], id[i+5:]
	}
	for _, exact := range []bool{true, false} {
		for _, d := range disks {
			if q.Serial != "" && sameSerial(d.Serial, q.Serial, exact) || q.ID != "" && d.hasID(id, exact) {
				found = append(found, d.Device)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	if partition == "" || len(found) != 1 {
		return found
	}
	disk := found[0].Name
	if strings.TrimRight(disk, digits) != disk {
		disk += "p"
	}
	return slices.DeleteFunc(all, func(d Device) bool { return d.Name != disk+partition })
}

func sameSerial(a, b string, exact bool) bool {
	if !exact && min(len(a), len(b)) == virtioSerial {
		a, b = a[:virtioSerial], b[:virtioSerial]
	}
	return a != "" && a == b
}

// kernelNames gives the start of a disk's name for each bus in udev's ids.
var kernelNames = map[string]string{"virtio": "vd", "nvme": "nvme", "scsi": "sd", "ata": "sd"}

// hasID follows udev's names: a form of the WWID, bus-serial, or
// bus-model_serial, which NVMe may end with its namespace.
func (d Disk) hasID(id string, exact bool) bool {
	bus, rest, _ := strings.Cut(id, "-")
	_, wwn, _ := strings.Cut(d.WWID, ".")
	if wwn != "" && (rest == d.WWID || bus == "wwn" && rest == "0x"+wwn || bus == "scsi" && rest == "3"+wwn) {
		return true
	}
	if start, known := kernelNames[bus]; !known || !strings.HasPrefix(d.Name, start) {
		return false
	}
	spell := func(s string) string { return strings.Join(strings.Fields(s), "_") }
	serial, model := spell(d.Serial), spell(d.model)
	for i := range len(rest) {
		// Models and serials may hold underscores too, so every place is tried.
		if i > 0 && !namesModel(rest[:i], model) {
			continue
		}
		if sameSerial(serial, rest[i:], exact) || d.namespace != "" && rest[i:] == serial+"_"+d.namespace {
			return true
		}
	}
	return false
}

// namesModel reports whether the part of an id before the serial fits a model's name, which SCSI may have cut.
func namesModel(head, model string) bool {
	if model == "" || !strings.HasSuffix(head, "_") {
		return false
	}
	mayBeCut := len(model) >= scsiModel-1
	return strings.HasSuffix(head, model+"_") || mayBeCut && strings.HasPrefix(head, model)
}
