//go:build linux

package nodes

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/statefile"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

// releases are the clients whose locks were freed.
type releases []string

func (*releases) Locks() []nfsserver.Lock { return nil }

func (r *releases) ReleaseLocks(client string) int {
	*r = append(*r, client)
	return 1
}

type watchedNodes struct {
	*Watch
	store cache.Indexer
	freed releases
}

// watchNodes starts a watch as a new process does, in a cluster with no nodes.
func watchNodes(t *testing.T, stateDir string) *watchedNodes {
	w := &watchedNodes{store: cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)}
	w.Watch = NewWatch(&w.freed, stateDir, slog.New(slog.DiscardHandler))
	w.nodes = corelisters.NewNodeLister(w.store)
	_, err := w.load()
	must.OK(t, err)
	return w
}

func (w *watchedNodes) wantFreed(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(w.freed, want) {
		t.Fatalf("the locks of %q were freed, want %q", w.freed, want)
	}
}

func nodeOn(name, host string, taints ...corev1.Taint) *corev1.Node {
	fileID := names.FileNodeID(host, "key of "+name)
	ids := fmt.Sprintf("{%q:%q,%q:%q}", names.BlockDriver, host, names.FileDriver, fileID)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{names.NodeIDs: ids}},
		Spec:       corev1.NodeSpec{Taints: taints},
	}
}

func TestHostNamesThatCouldNotBeSavedAreSavedOnTheNextTry(t *testing.T) {
	dir := t.TempDir()
	obstacle := filepath.Join(dir, "nodes.json.new")
	w := watchNodes(t, dir)
	checkWithFullDisk := func() {
		must.OK(t, os.Mkdir(obstacle, 0o700))
		for range 2 {
			if err := w.check(t.Context(), "node"); err == nil {
				t.Fatal("the step reports success, so it will not be tried again")
			}
		}
		must.OK(t, os.Remove(obstacle))
		must.OK(t, w.check(t.Context(), "node"))
	}
	must.OK(t, w.store.Add(nodeOn("node", "host")))
	checkWithFullDisk()
	saved, err := os.ReadFile(w.path)
	if err != nil || string(saved) != `{"format":1,"data":{"node":"host"}}`+"\n" {
		t.Fatalf("the file holds %q, %v", saved, err)
	}

	w = watchNodes(t, dir) // the node went while the server was down
	checkWithFullDisk()
	w.wantFreed(t, "host")
	if left := watchNodes(t, dir).saved; len(left) > 0 {
		t.Fatalf("the file still holds %v", left)
	}
}

func TestOnlyANodeThatCannotWriteLosesItsLocks(t *testing.T) {
	w := watchNodes(t, t.TempDir())
	for _, node := range []*corev1.Node{
		nodeOn("cut off", "a", corev1.Taint{Key: corev1.TaintNodeUnreachable}),
		nodeOn("switched off", "b", corev1.Taint{Key: corev1.TaintNodeOutOfService}),
		nodeOn("old name", "c"),
		nodeOn("new name", "c"),
		nodeOn("its namesake, switched off", "c", corev1.Taint{Key: corev1.TaintNodeOutOfService}),
	} {
		must.OK(t, w.store.Add(node))
		must.OK(t, w.check(t.Context(), node.Name))
	}
	must.OK(t, w.store.Delete(nodeOn("old name", "c")))
	must.OK(t, w.check(t.Context(), "old name"))
	w.wantFreed(t, "b")
}

func TestANodeVouchesForItsAgentsKey(t *testing.T) {
	w := watchNodes(t, t.TempDir())
	keyless := nodeOn("keyless", "c")
	keyless.Annotations[names.NodeIDs] = fmt.Sprintf(`{%q:"c",%q:"c"}`, names.BlockDriver, names.FileDriver)
	for _, node := range []*corev1.Node{nodeOn("one", "a"), nodeOn("two", "a"), nodeOn("gone", "b"), keyless} {
		must.OK(t, w.store.Add(node))
		must.OK(t, w.check(t.Context(), node.Name))
	}
	must.OK(t, w.store.Delete(nodeOn("gone", "b")))
	must.OK(t, w.check(t.Context(), "gone"))
	for host, want := range map[string][]string{"a": {"key of one", "key of two"}, "b": nil, "c": nil} {
		if got := slices.Sorted(slices.Values(w.AgentKeys(host))); !slices.Equal(got, want) {
			t.Errorf("the keys of %s are %q, want %q", host, got, want)
		}
	}
}

// An operator may list locks as the server starts. Without the race detector, the
// runtime's own check of maps catches a load that takes no mutex.
func TestNodesCanBeLookedUpWhileTheyAreLoaded(t *testing.T) {
	dir, hosts := t.TempDir(), map[string]string{}
	for i := range 5000 {
		hosts[fmt.Sprint("node", i)] = fmt.Sprint("host", i)
	}
	must.OK(t, statefile.Save(filepath.Join(dir, "nodes.json"), nodesFormat, hosts))
	w := NewWatch(nil, dir, slog.New(slog.DiscardHandler))
	var loading sync.WaitGroup
	defer loading.Wait()
	failed := make(chan error, 1)
	loading.Go(func() {
		if _, err := w.load(); err != nil {
			failed <- err
		}
	})
	for w.NodeOf("host7") != "node7" {
		if len(failed) > 0 {
			t.Fatal(<-failed)
		}
	}
}

type heldLocks struct {
	releases
	clients []string
}

func (h *heldLocks) Locks() (locks []nfsserver.Lock) {
	for _, client := range h.clients {
		locks = append(locks, nfsserver.Lock{Client: client})
	}
	return locks
}

func TestOnlyTheLocksOfANodeThatIsNotReadyAreStranded(t *testing.T) {
	w := watchNodes(t, t.TempDir())
	w.server = &heldLocks{clients: []string{"a", "b", "a"}}
	for _, c := range []struct {
		node *corev1.Node
		want map[string]int
	}{
		{nodeOn("one", "a", corev1.Taint{Key: corev1.TaintNodeUnreachable}), map[string]int{"one": 2}},
		{nodeOn("two", "b"), map[string]int{"one": 2}},
		{nodeOn("one", "a"), nil},
	} {
		must.OK(t, w.store.Update(c.node), w.check(t.Context(), c.node.Name))
		if got := w.StrandedLocks(); !maps.Equal(got, c.want) {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}
