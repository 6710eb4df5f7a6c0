//go:build cluster || anycluster

package cluster

import (
	"os"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/must"
)

func TestARestoreMakesAClaimThatAPodCanRead(t *testing.T) {
	slow(t)
	s := anywhere(t)
	n, l := s.Namespace, newLaptop(s.Namespace)
	l.makeTree()

	t.Log("a copy straight after kubectl apply")
	claim := kube.Claim{Name: "old", Class: s.release.Class, Size: "200Mi", Access: "ReadWriteOnce"}
	must.OK(t, os.WriteFile(l.dir+"/claim.yaml", []byte(claim.Manifest()), 0o644))
	l.do("kubectl apply -n " + n.Name + ` -f claim.yaml; nestfs cp -r tree claim.yaml old:
		nestfs backup old old.tgz`)

	t.Log("a restore from a file, and from a pipe")
	l.do("nestfs restore data old.tgz; nestfs backup old - | nestfs restore piped -")
	for _, name := range []string{"data", "piped"} {
		must.Equal(t, name, n.Get("pvc/"+name,
			".spec.resources.requests.storage} {.spec.accessModes[*]} {.spec.storageClassName"),
			"200Mi ReadWriteOnce "+s.release.Class)
		s.run(pod{name: name, claim: name, node: 2})
		expectTree(n, name)
	}
}
