//go:build cluster

package cluster

import (
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/must"
)

func TestACopyOutlivesTheServer(t *testing.T) {
	slow(t)
	system, n := installed(t)
	l := newLaptop(n)
	want := l.makeTree()
	pv := n.Bind(kube.Claim{Name: "data"})
	run(n, pod{name: "reader", node: 2})

	copying := l.command(`tar -cS --format=posix tree |
		{ head -c 6M; until test -e go; do sleep 1; done; cat; } | nestfs cp - data:`)
	var said strings.Builder
	copying.Stderr = &said
	must.OK(t, copying.Start())
	awaitOnNode(t, 1, "find "+serverDisk+"/"+pv+"/tree -name '.nestfs-cp-*' -size +1M | grep -q .")
	killServer(system)
	l.do("touch go")
	ended := copying.Wait()
	must.Equal(t, "what the command said", said.String(), "")
	must.OK(t, ended)
	expectTree(n, "reader")
	l.do("nestfs cp data:tree out")
	must.Equal(t, "what came out", l.describe("out"), want)

	t.Log("a backup leaves no copy on the server")
	l.do("nestfs backup data data.tar")
	awaitNoWork(t)
}
