//go:build linux

package fusefs

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A process is what /proc says of the thread behind a request.
type process struct {
	groups []uint32
	// isKilled says that a signal which will end it is pending, and isExiting that it is closing its files.
	isKilled, isExiting bool
}

// harmless has the signals that do not end a process by default.
var harmless = maskOf(syscall.SIGCHLD, syscall.SIGCONT, syscall.SIGURG, syscall.SIGWINCH,
	syscall.SIGSTOP, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)

func maskOf(signals ...syscall.Signal) (mask uint64) {
	for _, s := range signals {
		mask |= 1 << (s - 1)
	}
	return mask
}

// readProcess reads only the file status. The file stat would wait for a process that is in execve, closing our files.
func readProcess(thread uint32) (_ process, isSeen bool) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	return parseStatus(string(status)), err == nil
}

// parseStatus reads what the kernel wrote, so its numbers are well formed.
func parseStatus(status string) (p process) {
	var pending, deflected uint64
	for line := range strings.Lines(status) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		switch key {
		case "FDSize":
			p.isExiting = value == "0"
		case "Groups":
			for field := range strings.FieldsSeq(value) {
				gid, _ := strconv.ParseUint(field, 10, 32)
				p.groups = append(p.groups, uint32(gid))
			}
		case "SigPnd", "ShdPnd":
			mask, _ := strconv.ParseUint(value, 16, 64)
			pending |= mask
		case "SigBlk", "SigIgn", "SigCgt":
			mask, _ := strconv.ParseUint(value, 16, 64)
			deflected |= mask
		}
	}
	p.isKilled = pending&^deflected&^harmless != 0
	return p
}
