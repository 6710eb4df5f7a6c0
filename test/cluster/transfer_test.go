//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// onLaptop runs a script in a directory, with the binary as kubectl's plugin.
func onLaptop(t *testing.T, dir, script string) *exec.Cmd {
	bin := t.TempDir()
	must.OK(t, os.Symlink(rig.Binary(t), bin+"/kubectl-nestfs"))
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"))
	return cmd
}

// describe reads only the parts of the sparse file that have data, and counts its blocks.
const describe = `find . -printf '%p %y %m %U:%G %n %T@ %l\n' ! -type d -printf '%s\n' | sort
	find . -type f ! -name sparse -exec md5sum {} + | sort
	tail -c 2M sparse | md5sum; head -c 2M sparse | md5sum; test "$(stat -c %b sparse)" -lt 100`

func TestFilesGoInAndOutOfAClaim(t *testing.T) {
	system, n := installed(t)
	dir := t.TempDir()
	laptop := func(script string) *exec.Cmd {
		return onLaptop(t, dir, "nestfs() { kubectl nestfs \"$@\" -n "+n.Name+"; }\n"+script)
	}
	do := func(script string) string { t.Helper(); return rig.Output(t, laptop(script)) }
	refused := func(script string, parts ...string) {
		t.Helper()
		out, err := kube.Combined(laptop(script))
		rig.Refused(t, parts...)(out, err)
		rig.Equal(t, "lines in "+out, strings.Count(out, "\n"), 0)
	}
	want := do(`mkdir -p tree/d/empty; cd tree; echo data >d/f; ln d/f link; ln -s d/f symlink; chown 5:6 link
		touch $'new\nline' ' - ' $'\xff'; head -c 12M /dev/urandom >large
		echo head >sparse; truncate -s 5G sparse; echo tail >>sparse` + "\n" + describe)
	same := func(tree string) { t.Helper(); rig.Equal(t, tree, do("cd "+tree+"\n"+describe), want) }
	pv := n.Bind(kube.Claim{Name: "data"})
	run(n, pod{name: "reader", node: lastNode()})

	t.Log("in, with the server killed on the way, and out")
	copying := laptop(`tar -cS --format=posix tree |
		{ head -c 6M; until test -e go; do sleep 1; done; cat; } | nestfs cp - data:`)
	var said strings.Builder
	copying.Stderr = &said
	must.OK(t, copying.Start())
	awaitOnNode(t, 1, "find "+serverDisk+"/"+pv+"/tree -name '.nestfs-cp-*' -size +1M | grep -q .")
	killServer(system)
	do("touch go")
	ended := copying.Wait()
	rig.Equal(t, "what the command said", said.String(), "")
	must.OK(t, ended)
	rig.Equal(t, "what a pod reads",
		sh(n, "reader", "cd /data/tree; cat symlink; stat -c '%h %s' link; tail -c 5 sparse"), "data\n2 5\ntail")
	do("nestfs cp data:tree out; nestfs cp tree data:again; mkdir piped; nestfs cp data:again - | tar -x -C piped")
	same("out")
	same("piped/again")
	rig.Contains(t, do("nestfs ls data:tree"), "symlink -> d/f", "5.0Gi")

	t.Log("a backup and a restore")
	n.Bind(kube.Claim{Name: "restored"})
	do("nestfs backup data data.tar; nestfs restore restored data.tar; nestfs cp restored:tree restored")
	same("restored")
	refused("nestfs restore restored data.tar", "not empty", "--overwrite")
	awaitOnNode(t, 1, "test -z \"$(ls "+serverDisk+"/.nestfs-work)\"")

	t.Log("what ends in one clear line")
	n.Bind(kube.Claim{Name: "small", Size: "1Mi"})
	refused("nestfs cp tree/large small:", `"large"`, "the claim small", "is full")
	refused("nestfs cp tree typo:", "there is no claim "+n.Name+"/typo")
	n.Kubectl("create", "clusterrole", n.Name, "--verb=get", "--resource=pv,pvc,pods")
	n.Kubectl("create", "clusterrolebinding", n.Name, "--clusterrole", n.Name, "--serviceaccount", n.Name+":default")
	defer n.Kubectl("delete", "clusterrole,clusterrolebinding", n.Name)
	refused(`kubectl config view --raw --flatten >config; export KUBECONFIG=config
		kubectl config set-credentials guest --token `+n.Kubectl("create", "token", "default")+` >/dev/null
		kubectl config set-context --current --user guest >/dev/null; nestfs ls data`, "you may not exec", "pods/exec")

	t.Log("operators' commands, from outside the pod")
	hold(n, "reader", "flock", "lock")
	rig.Contains(t, do("kubectl nestfs locks"), n.Name+"/data", fmt.Sprint("node", lastNode()), "nestfs/nestfs-0")
	rig.Contains(t, do("kubectl nestfs volumes list"), pv)
	refused("kubectl nestfs volumes purge "+n.Name+"/data", "belongs to the claim")
}

func TestABlockClaimIsCopiedAsItsImage(t *testing.T) {
	needTwoNodes(t)
	_, n := installed(t)
	dir := t.TempDir()
	laptop := func(script string) *exec.Cmd { return onLaptop(t, dir, "export NESTFS_NAMESPACE="+n.Name+"\n"+script) }
	n.Bind(kube.Claim{Name: "data", Block: true, Size: "32Mi"})
	n.Bind(kube.Claim{Name: "restored", Block: true, Size: "32Mi"})
	sum := rig.Output(t, laptop(`head -c 1M /dev/urandom >disk; kubectl nestfs cp disk data:
		truncate -s 32M disk; md5sum <disk`))
	run(n, pod{name: "p", node: 2, block: true})
	rig.Equal(t, "the device", sh(n, "p", checksum), sum)
	rig.Refused(t, "is attached to node2", "nestfs backup")(kube.Combined(laptop("kubectl nestfs cp data: .")))
	rig.Equal(t, "a backup that was restored", rig.Output(t, laptop(`kubectl nestfs backup data data.tgz
		kubectl nestfs restore restored data.tgz; kubectl nestfs cp restored: .; md5sum <restored.img`)), sum)
}
