// Package kube drives a cluster for tests, through kubectl and helm.
package kube

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// Patience bounds each wait. Emulated nodes on a busy machine need much of it.
const Patience = 6 * time.Minute

// A Namespace is where a test's commands run.
type Namespace struct {
	T    testing.TB
	Name string
}

// In returns a namespace of the rig's cluster that the caller looks after.
func In(t testing.TB, name string) Namespace {
	t.Helper()
	if os.Getenv("RIG_NAME") == "" {
		must.Skip(t, "this test needs the rig's cluster; start it with test/run")
	}
	return Namespace{t, name}
}

// New makes a namespace in the rig's cluster, and deletes it when the test ends.
func New(t testing.TB) Namespace {
	t.Helper()
	return In(t, fmt.Sprintf("t%06x", rand.N(1<<24))).create("")
}

// NewAnywhere is New for a test that may run in anyone's cluster. The labels are as in YAML: "a: b, c: d".
func NewAnywhere(t testing.TB, labels string) Namespace {
	t.Helper()
	return Namespace{t, fmt.Sprintf("nestfs-test-%06x", rand.N(1<<24))}.create(labels)
}

func (n Namespace) create(labels string) Namespace {
	t := n.T
	t.Helper()
	n.Create(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}", n.Name, labels))
	t.Cleanup(func() {
		if t.Failed() {
			events, _ := n.Try("get", "events", "--sort-by=.lastTimestamp")
			t.Logf("events:\n%s", events)
		}
		// Pods go first and at once, or they would hold up whatever comes next.
		_, _ = n.Try("delete", "pods,pvc", "--all", "--timeout=3m", fmt.Sprint("--wait=", hasNodes()))
		_, _ = n.Try("delete", "namespace", n.Name, "--wait=false")
	})
	n.Await("serviceaccount/default", ".metadata.name", "default")
	return n
}

func hasNodes() bool { return !strings.HasPrefix(os.Getenv("RIG_NAME"), "nestfs-controlplane") }

// For returns the namespace for use in a subtest.
func (n Namespace) For(t testing.TB) Namespace { return Namespace{t, n.Name} }

// Path returns the path of a file in the checkout.
func Path(t testing.TB, name string) string {
	t.Helper()
	root, err := rig.Root()
	must.OK(t, err)
	return filepath.Join(root, name)
}

// Command prepares a kubectl command.
func (n Namespace) Command(args ...string) *exec.Cmd {
	return exec.Command("kubectl", append([]string{"-n", n.Name}, args...)...)
}

// Combined runs a command and returns all that it printed, trimmed.
func Combined(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	return string(bytes.TrimSpace(out)), err
}

// Try runs kubectl, which may fail.
func (n Namespace) Try(args ...string) (string, error) { return Combined(n.Command(args...)) }

// Kubectl runs kubectl, which must succeed.
func (n Namespace) Kubectl(args ...string) string {
	n.T.Helper()
	return rig.Output(n.T, n.Command(args...))
}

// TryHelm runs helm, which may fail.
func (n Namespace) TryHelm(args ...string) (string, error) {
	return Combined(exec.Command("helm", append([]string{"-n", n.Name}, args...)...))
}

// Helm runs helm, which must succeed.
func (n Namespace) Helm(args ...string) string {
	n.T.Helper()
	out, err := n.TryHelm(args...)
	if err != nil {
		n.T.Fatalf("helm %v: %v\n%s", args, err, out)
	}
	return out
}

// Apply applies a manifest.
func (n Namespace) Apply(manifest string) {
	n.T.Helper()
	n.Feed(strings.NewReader(manifest), "apply", "-f", "-")
}

// Create is Apply for objects that must not exist yet.
func (n Namespace) Create(manifest string) {
	n.T.Helper()
	n.Feed(strings.NewReader(manifest), "create", "-f", "-")
}

// Feed is Kubectl with an input.
func (n Namespace) Feed(input io.Reader, args ...string) string {
	n.T.Helper()
	cmd := n.Command(args...)
	cmd.Stdin = input
	return rig.Output(n.T, cmd)
}

// Get returns a field of an object, by its JSONPath.
func (n Namespace) Get(object, path string) string {
	n.T.Helper()
	return n.Kubectl("get", object, "-o", "jsonpath={"+path+"}")
}

// Await waits until a field has a value.
func (n Namespace) Await(object, path, want string) {
	n.T.Helper()
	n.AwaitOutput("<"+want+">", "get", object, "-o", "jsonpath=<{"+path+"}>")
}

// AwaitOutput repeats a kubectl command until what it prints holds some text.
func (n Namespace) AwaitOutput(want string, args ...string) (out string) {
	n.T.Helper()
	Eventually(n.T, func() error {
		out, _ = n.Try(args...)
		if !strings.Contains(out, want) {
			return fmt.Errorf("kubectl %v printed no %q:\n%s", args, want, out)
		}
		return nil
	})
	return out
}

// AwaitGone waits until an object does not exist.
func (n Namespace) AwaitGone(object string) {
	n.T.Helper()
	n.AwaitOutput("NotFound", "get", object)
}

// AwaitEvent waits for an event about an object that holds some text.
func (n Namespace) AwaitEvent(name, text string) {
	n.T.Helper()
	n.AwaitOutput(text, "get", "events", "--field-selector=involvedObject.name="+name, "-o",
		`jsonpath={range .items[*]}{.reason}: {.message}{"\n"}{end}`)
}

// Eventually is rig.Eventually at a pace that leaves the cluster some CPU.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	pause := time.Duration(0)
	rig.Eventually(t, Patience, func() error {
		time.Sleep(pause)
		pause = min(pause+100*time.Millisecond, 2*time.Second)
		return check()
	})
}

// A Claim is a claim to make. Only Name is required.
type Claim struct {
	Name, Class, Size, Access string
	Block                     bool
	// Spec is a further line of its spec.
	Spec string
}

// Manifest returns the claim as YAML.
func (c Claim) Manifest() string {
	mode, access := "Filesystem", "ReadWriteMany"
	if c.Block {
		mode, access = "Block", "ReadWriteOnce"
	}
	return fmt.Sprintf(`---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s}
spec:
  storageClassName: %s
  volumeMode: %s
  accessModes: [%s]
  resources: {requests: {storage: %s}}
  %s
`, c.Name, cmp.Or(c.Class, "nestfs"), mode, cmp.Or(c.Access, access), cmp.Or(c.Size, "100Mi"), c.Spec)
}

// Bind makes a claim, waits for it to be bound, and returns its PV's name.
func (n Namespace) Bind(c Claim) string {
	n.T.Helper()
	n.Apply(c.Manifest())
	return n.AwaitBound(c.Name)
}

// AwaitBound waits for a claim to be bound, and returns its PV's name.
func (n Namespace) AwaitBound(claim string) string {
	n.T.Helper()
	n.Await("pvc/"+claim, ".status.phase", "Bound")
	return n.Get("pvc/"+claim, ".spec.volumeName")
}

// Resize asks for a claim to grow.
func (n Namespace) Resize(claim, size string) {
	n.T.Helper()
	n.Kubectl("patch", "pvc/"+claim, "-p", `{"spec":{"resources":{"requests":{"storage":"`+size+`"}}}}`)
}
