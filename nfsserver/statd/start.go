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

// startID changes when the machine restarts. The boot id alone will not do,
// because a nested node has its host's.
func startID(path string) (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	mark, err := statefile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		mark = []byte(rand.Text())
		err = statefile.Write(path, mark)
	}
	return fmt.Sprintf("%.36s/%s", boot, mark), err
}

// uptime returns the age of process 1. The kernel's own will not do, for the same reason.
func uptime() (time.Duration, error) {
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
