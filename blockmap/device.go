//go:build linux

package blockmap

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const sysBlock = "/sys/class/block"

// A Device is a block device as the kernel knows it.
type Device struct {
	Name     string `json:"name"` // such as vda or loop3
	Major    uint32 `json:"major"`
	Minor    uint32 `json:"minor"`
	Size     int64  `json:"size"` // in bytes
	ReadOnly bool   `json:"readOnly"`
}

// attribute reads a sysfs file. One that is missing reads as "".
func attribute(name, file string) string {
	data, _ := os.ReadFile(filepath.Join(sysBlock, name, file))
	return strings.TrimSuffix(string(data), "\n")
}

func readDevice(name string) (d Device, ok bool) {
	if _, err := fmt.Sscanf(attribute(name, "dev"), "%d:%d", &d.Major, &d.Minor); err != nil {
		return d, false
	}
	sectors, _ := strconv.ParseInt(attribute(name, "size"), 10, 64)
	d.Name, d.Size, d.ReadOnly = name, sectors*512, attribute(name, "ro") == "1"
	return d, true
}

func readDevices() ([]Device, error) {
	entries, err := os.ReadDir(sysBlock)
	if err != nil {
		return nil, fmt.Errorf("list block devices, which needs /sys mounted: %w", err)
	}
	var devices []Device
	for _, entry := range entries {
		if d, ok := readDevice(entry.Name()); ok {
			devices = append(devices, d)
		}
	}
	return devices, nil
}

func (d Device) number() uint64 { return unix.Mkdev(d.Major, d.Minor) }

// Path returns a device file for d, and makes one if /dev lacks it. If the
// usual name is taken by something else, that is left alone and another is used.
func (d Device) Path() (string, error) {
	path, err := deviceFile(strings.ReplaceAll(d.Name, "!", "-"), unix.S_IFBLK, d.number())
	return path, failed("make a device file for", d.Name, err)
}

func spareName(name string, number uint64) string {
	return fmt.Sprintf("%s-%d-%d", name, unix.Major(number), unix.Minor(number))
}

func deviceFile(name string, kind uint32, number uint64) (string, error) {
	spare := spareName(name, number)
	for _, path := range []string{"/dev/" + name, "/dev/" + spare} {
		var st unix.Stat_t
		err := unix.Stat(path, &st)
		if err == unix.ENOENT {
			if err := unix.Mknod(path, kind|0o660, int(number)); err != nil && err != unix.EEXIST {
				return "", err
			}
			err = unix.Stat(path, &st)
		}
		if err == nil && st.Mode&unix.S_IFMT == kind && uint64(st.Rdev) == number {
			return path, nil
		}
	}
	return "", fmt.Errorf("/dev/%s and /dev/%s are both other files; remove them", name, spare)
}

func (d Device) open(flags int) (*os.File, error) {
	path, err := d.Path()
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, flags, 0)
}

// Stat returns the device that a device file stands for.
func Stat(path string) (Device, error) {
	var st unix.Stat_t
	err := unix.Stat(path, &st)
	if kind := st.Mode & unix.S_IFMT; err == nil && kind == unix.S_IFDIR {
		err = ErrDirectory
	} else if err == nil && kind != unix.S_IFBLK {
		err = ErrNotDevice
	}
	if err != nil {
		return Device{}, failed("use", path, err)
	}
	number := fmt.Sprint(unix.Major(uint64(st.Rdev)), ":", unix.Minor(uint64(st.Rdev)))
	if target, err := os.Readlink("/sys/dev/block/" + number); err == nil {
		if d, ok := readDevice(filepath.Base(target)); ok {
			return d, nil
		}
	}
	return Device{}, fmt.Errorf("use %s: the kernel has no device %s: %w", path, number, ErrMissing)
}

// poll calls done until it reports true or fails, or until ctx ends.
func poll(ctx context.Context, done func() (bool, error)) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
