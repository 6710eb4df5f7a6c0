//go:build linux

package statd

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/statefile"
)

// A start is one start of this machine.
type start struct {
	// id changes when the machine restarts. The boot id alone will not do,
	// because a nested node has its host's.
	id string
	// marked is when, by the wall clock, we first ran in this start.
	marked time.Time
}

// thisStart keeps a mark at path, which a restart of the machine must remove.
func thisStart(path string) (start, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return start{}, err
	}
	mark, err := statefile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		mark = []byte(rand.Text())
		err = statefile.Write(path, mark)
	}
	if err != nil {
		return start{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return start{}, err
	}
	return start{id: fmt.Sprintf("%.36s/%s", boot, mark), marked: info.ModTime()}, nil
}

// uptime errs on the long side, which spares locks. A virtual machine that was
// suspended has lost that time from its processes' ages, but not from its wall clock.
func (s start) uptime() (time.Duration, error) {
	age, err := ageOfInit()
	return max(age, time.Since(s.marked)), err
}

// ageOfInit returns the age of process 1. A nested node has its host's /proc/uptime.
func ageOfInit() (time.Duration, error) {
	const startField, tick = 19, 10 * time.Millisecond // counting from after the name; see proc_pid_stat(5)
	stat, err := os.ReadFile("/proc/1/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startField {
		return 0, errors.Join(errors.New("cannot tell when process 1 started"), err)
	}
	started, err := strconv.ParseInt(string(fields[startField]), 10, 64)
	var now unix.Timespec
	err = errors.Join(err, unix.ClockGettime(unix.CLOCK_BOOTTIME, &now))
	return max(0, time.Duration(now.Nano())-time.Duration(started)*tick), err
}
