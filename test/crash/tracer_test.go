//go:build linux

package crash

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// trapVariable makes the test binary a tracer. That has to be a process of its
// own, or the stops of the server would be taken for its end by whoever waits for it.
const trapVariable = "CRASH_TRAP"

// A trap says where to kill a process.
type trap struct {
	PID int
	// Stop is the number of a stop, from 1. Each system call has one before it and one after.
	Stop int
	// Truncations, if not nil, holds so many threads at ftruncate instead, each
	// before the call or after it (true), and kills the process once it has them all.
	Truncations []bool
}

// runtimeCalls are those that Go makes for itself, at no fixed place in a change.
var runtimeCalls = []uint64{
	unix.SYS_FUTEX, unix.SYS_NANOSLEEP, unix.SYS_SCHED_YIELD, unix.SYS_EPOLL_PWAIT, unix.SYS_READ,
	unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_TGKILL, unix.SYS_RT_SIGRETURN, unix.SYS_RT_SIGPROCMASK,
	unix.SYS_SIGALTSTACK, unix.SYS_CLONE, unix.SYS_MMAP, unix.SYS_MADVISE, unix.SYS_PRCTL,
	unix.SYS_RESTART_SYSCALL, unix.SYS_SCHED_GETAFFINITY,
}

func TestMain(m *testing.M) {
	if text := os.Getenv(trapVariable); text != "" {
		var tr trap
		if err := json.Unmarshal([]byte(text), &tr); err != nil {
			log.Fatal(err)
		}
		if err := tr.spring(); err != nil {
			fmt.Println(err)
		}
		return
	}
	m.Run()
}

// set returns once the trap is ready. The function that it returns removes it.
func (tr trap) set(t *testing.T) (remove func()) {
	cmd := exec.Command(must.Get(os.Executable())(t))
	cmd.Env = append(os.Environ(), trapVariable+"="+string(must.Get(json.Marshal(tr))(t)))
	cmd.Stderr = os.Stderr
	out := bufio.NewReader(must.Get(cmd.StdoutPipe())(t))
	must.OK(t, cmd.Start())
	remove = func() {
		_ = cmd.Process.Kill() // it may have ended with the server
		_ = cmd.Wait()
	}
	if line, _ := out.ReadString('\n'); line != "ready\n" {
		remove()
		must.Skip(t, "this test must trace the server, which usually needs root: %s", line)
	}
	return remove
}

// spring traces the process until it has killed it.
func (tr trap) spring() error {
	runtime.LockOSThread()
	if err := tr.attach(); err != nil {
		return err
	}
	fmt.Println("ready")
	callByThread, holdAfter := map[int]uint64{}, map[int]bool{}
	for stops, truncations, held := 0, 0, 0; ; {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if err == unix.EINTR || err == nil && !status.Stopped() {
			continue
		}
		if err != nil {
			return err
		}
		signal := status.StopSignal()
		if signal != unix.SIGTRAP|0x80 {
			if isEvent := status>>16 != 0; isEvent {
				signal = 0
			}
			_ = unix.PtraceSyscall(thread, int(signal)) // the thread may have ended
			continue
		}
		number, isEntry := callAt(thread)
		if isEntry {
			callByThread[thread] = number
		}
		number, known := callByThread[thread]
		if known && !slices.Contains(runtimeCalls, number) {
			stops++
		}
		hold := false
		if known && number == unix.SYS_FTRUNCATE && tr.Truncations != nil {
			if isEntry {
				holdAfter[thread] = tr.Truncations[truncations]
				truncations++
			}
			hold = isEntry != holdAfter[thread]
		}
		if hold {
			held++
		}
		if tr.Truncations == nil && stops == tr.Stop || hold && held == len(tr.Truncations) {
			return unix.Kill(tr.PID, unix.SIGKILL)
		}
		if !hold {
			_ = unix.PtraceSyscall(thread, 0)
		}
	}
}

// attach stops each thread and lets it go on to its next system call. New threads are traced from their start.
func (tr trap) attach() error {
	seen := map[int]bool{}
	for found := true; found; {
		found = false
		tasks, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", tr.PID))
		if err != nil {
			return err
		}
		for _, task := range tasks {
			thread, _ := strconv.Atoi(task.Name())
			if seen[thread] || isTraced(thread) {
				continue
			}
			seen[thread], found = true, true
			const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE
			_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(thread), 0, options, 0, 0)
			if errno != 0 && !isTraced(thread) {
				return os.NewSyscallError("ptrace", errno)
			}
			_ = unix.PtraceInterrupt(thread) // the thread may have ended
		}
	}
	return nil
}

func isTraced(thread int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	return strings.Contains(string(status), fmt.Sprintf("TracerPid:\t%d\n", unix.Gettid()))
}

// callAt reports whether a stopped thread is about to make a system call, and if so which.
func callAt(thread int) (number uint64, isEntry bool) {
	var info struct { // the start of ptrace_syscall_info
		op     uint8
		_      [23]byte
		number uint64
	}
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread),
		unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	return info.number, info.op == unix.PTRACE_SYSCALL_INFO_ENTRY
}
