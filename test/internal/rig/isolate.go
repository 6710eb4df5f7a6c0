//go:build linux

package rig

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

// insideVariable tells a test binary that it is the copy that Guest.Run,
// InNamespace or InContainer started.
const insideVariable = "RIG_INSIDE"

// A Guest is a machine under Debian's build of Linux. It sees the host's
// programs and files, changes none of them, and has no network beyond itself.
type Guest struct {
	// Emulated asks for the kernel of a PC, which has nftables. It is many times
	// slower than User-Mode Linux, the default.
	Emulated  bool
	MemoryMiB int           // 2048 if zero
	Timeout   time.Duration // 20 minutes if zero
	QEMU      []string      // further arguments for qemu, without spaces; they imply Emulated
}

// Run runs body as root in a new guest. It does so by running the calling test
// again there, so the test should do nothing else, beyond skipping. Guests run
// in parallel, on one processor each.
//
// The guest's temporary directory is on an ext4 disk of its own.
func (g Guest) Run(t *testing.T, body func(*testing.T)) {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		body(t)
		return
	}
	NeedRoot(t)
	Need(t, "mkfs.ext4", "ip")
	t.Parallel()
	root, err := Root()
	must.OK(t, err)
	script := filepath.Join(root, "test", "rig", "guest")
	Run(t, script, "--prepare")

	disk := filepath.Join(t.TempDir(), "scratch.img")
	Run(t, "mkfs.ext4", "-q", "-E", "lazy_itable_init,lazy_journal_init", disk, "16G")
	timeout := cmp.Or(g.Timeout, 20*time.Minute)
	env := []string{
		"env", "GUEST_SCRATCH=" + disk, "GUEST_QEMU=" + strings.Join(g.QEMU, " "),
		fmt.Sprint("GUEST_MEM=", cmp.Or(g.MemoryMiB, 2048)),
		fmt.Sprint("GUEST_TIMEOUT=", int((timeout + patience).Seconds())),
	}
	if g.Emulated {
		env = append(env, "GUEST_EMULATE=1")
	}
	rerun(t, timeout, append(env, script)...)
}

// InNamespace runs body on this machine's kernel, with a loopback interface
// and a mount table of its own. Like Guest.Run, it runs the test again.
func InNamespace(t *testing.T, body func(*testing.T)) {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		body(t)
		return
	}
	NeedRoot(t)
	Need(t, "ip")
	rerun(t, 20*time.Minute)
}

// Isolated prepares a command that runs in new network and mount namespaces,
// with the loopback interface up.
func Isolated(argv ...string) *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-c", `ip link set lo up && exec "$@"`, "sh"}, argv...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGTERM,
	}
	return cmd
}

// rerun runs t alone in an isolated copy of the test binary, behind the
// command in wrap, and gives t that copy's outcome.
func rerun(t *testing.T, timeout time.Duration, wrap ...string) {
	t.Helper()
	// A guest pages the binary in as it runs, so another suite must not rebuild it meanwhile.
	binary := filepath.Join(Dir(t), "nestfs")
	Run(t, "cp", Binary(t), binary)
	adopt(t, Isolated(append(wrap, again(t, binary, timeout)...)...))
}

// again returns the command that runs t alone, in a copy of the test binary.
func again(t *testing.T, binary string, timeout time.Duration) []string {
	t.Helper()
	return []string{
		"env", insideVariable + "=1", binaryVariable + "=" + binary, "CI=" + os.Getenv("CI"),
		must.Get(os.Executable())(t), "-test.v",
		"-test.run=" + narrow(flag.Lookup("test.run").Value.String(), t.Name()),
		"-test.skip=" + flag.Lookup("test.skip").Value.String(),
		fmt.Sprint("-test.short=", testing.Short()), fmt.Sprint("-test.timeout=", timeout),
	}
}

// adopt runs a command that again returned, and gives t its outcome.
func adopt(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	var output transcript
	cmd.Stdout = io.MultiWriter(&output, t.Output())
	cmd.Stderr = cmd.Stdout
	must.OK(t, cmd.Run())

	reported := func(outcome string) bool {
		return strings.Contains(output.String(), "--- "+outcome+": "+t.Name()+" (")
	}
	if reported("SKIP") {
		t.SkipNow()
	}
	if !reported("PASS") {
		t.Fatal("the isolated copy of the test binary never ran this test")
	}
}

// narrow returns a -run pattern for the named test alone, keeping what pattern
// says about its subtests. Of alternatives, it is not known which one chose the
// test, so all its subtests run.
func narrow(pattern, name string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	if asked := strings.Split(pattern, "/"); len(asked) > len(levels) && !hasAlternatives(pattern) {
		levels = append(levels, asked[len(levels):]...)
	}
	return strings.Join(levels, "/")
}

// hasAlternatives reports whether a pattern has a bar outside parentheses.
func hasAlternatives(pattern string) bool {
	return strings.Contains(regexp.MustCompile(`\([^()]*\)`).ReplaceAllString(pattern, ""), "|")
}
