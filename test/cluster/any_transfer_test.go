//go:build cluster || anycluster

package cluster

import (
	"crypto/md5"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// A laptop is a directory of this machine in which to run scripts. They get no GNU programs, which macOS lacks.
type laptop struct {
	t                   testing.TB
	dir, bin, namespace string
}

func newLaptop(n kube.Namespace) laptop {
	l := laptop{n.T, n.T.TempDir(), n.T.TempDir(), n.Name}
	must.OK(n.T, os.Symlink(rig.Binary(n.T), l.bin+"/kubectl-nestfs"))
	return l
}

// command gives a script the binary as kubectl's plugin, and as nestfs for the test's namespace.
func (l laptop) command(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c",
		`nestfs() { kubectl nestfs "$@" -n `+l.namespace+"; }\n"+script)
	cmd.Dir, cmd.Env = l.dir, append(os.Environ(), "PATH="+l.bin+":"+os.Getenv("PATH"))
	return cmd
}

func (l laptop) do(script string) string {
	l.t.Helper()
	return rig.Output(l.t, l.command(script))
}

// refused checks that a script fails with one line.
func (l laptop) refused(script string, parts ...string) {
	l.t.Helper()
	out, err := kube.Combined(l.command(script))
	rig.Refused(l.t, parts...)(out, err)
	must.Equal(l.t, "lines in "+out, strings.Count(out, "\n"), 0)
}

// random writes a file of random bytes, and returns them.
func (l laptop) random(name string, size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	must.OK(l.t, os.WriteFile(filepath.Join(l.dir, name), data, 0o644))
	return data
}

// makeTree makes the directory tree, and describes it.
func (l laptop) makeTree() string {
	l.t.Helper()
	script := `umask 022; mkdir -p tree/d/empty; cd tree; echo data >d/f; ln d/f link; ln -s d/f symlink
		touch $'new\nline' ' - '; echo head >sparse`
	if os.Geteuid() == 0 { // a copy out keeps owners only for root
		script += "; chown 5:6 link"
	}
	if runtime.GOOS == "linux" { // macOS takes only names in UTF-8
		script += `; touch $'\xff'`
	}
	l.do(script)
	l.random("tree/large", 12<<20)
	must.OK(l.t, os.Truncate(l.dir+"/tree/sparse", 5<<30))
	l.do("echo tail >>tree/sparse")
	return l.describe("tree")
}

// describe lists all that a copy must keep of a tree.
func (l laptop) describe(tree string) string {
	l.t.Helper()
	var text strings.Builder
	root := filepath.Join(l.dir, tree)
	must.OK(l.t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		target, _ := os.Readlink(path) // only a link has one
		fmt.Fprintf(&text, "\n%q %v %d:%d %d %d %s", strings.TrimPrefix(path, root), info.Mode(),
			stat.Uid, stat.Gid, stat.Nlink, info.ModTime().UnixNano(), target)
		if !info.IsDir() {
			fmt.Fprintf(&text, " %d", info.Size())
		}
		if info.Mode().IsRegular() {
			fmt.Fprintf(&text, " %x", l.digest(path, info.Size()))
		}
		if info.Name() == "sparse" && stat.Blocks >= 100 {
			return fmt.Errorf("%s has %d blocks, so it has lost its hole", path, stat.Blocks)
		}
		return nil
	}))
	return text.String()
}

// digest reads a file whole, except the sparse one, which has data only at its ends.
func (l laptop) digest(path string, size int64) []byte {
	f, err := os.Open(path)
	must.OK(l.t, err)
	defer f.Close()
	var data io.Reader = f
	const end = 2 << 20
	if filepath.Base(path) == "sparse" {
		data = io.MultiReader(io.NewSectionReader(f, 0, end), io.NewSectionReader(f, size-end, end))
	}
	sum := md5.New()
	_, err = io.Copy(sum, data)
	must.OK(l.t, err)
	return sum.Sum(nil)
}

// expectTree checks what a pod reads of a copy of makeTree's tree.
func expectTree(n kube.Namespace, pod string) {
	n.T.Helper()
	must.Equal(n.T, "what a pod reads",
		sh(n, pod, "cd /data/tree; cat symlink; stat -c '%h %s' link; tail -c 5 sparse"), "data\n2 5\ntail")
}

func TestFilesGoInAndOutOfAClaim(t *testing.T) {
	slow(t)
	s := anywhere(t)
	n, l := s.Namespace, newLaptop(s.Namespace)
	want := l.makeTree()
	same := func(tree string) { t.Helper(); must.Equal(t, tree, l.describe(tree), want) }
	pv := s.bind(kube.Claim{Name: "data"})
	s.run(pod{name: "reader", node: 2})

	t.Log("in and out")
	l.do(`nestfs cp tree data:tree; nestfs cp data:tree out
		mkdir piped; nestfs cp data:tree - | tar -xpf - -C piped`)
	expectTree(n, "reader")
	same("out")
	same("piped/tree")
	must.Contains(t, l.do("nestfs ls data:tree"), "symlink -> d/f", "5.0Gi")

	t.Log("a backup and a restore")
	s.bind(kube.Claim{Name: "restored"})
	l.do("nestfs backup data data.tar; nestfs restore restored data.tar; nestfs cp restored:tree restored")
	same("restored")
	l.refused("nestfs restore restored data.tar", "not empty", "--overwrite")

	t.Log("what ends in one clear line")
	s.bind(kube.Claim{Name: "small", Size: "1Mi"})
	l.refused("nestfs cp tree/large small:", `"large"`, "the claim small", "is full")
	l.refused("nestfs cp tree typo:", "there is no claim "+n.Name+"/typo")
	s.createGlobal("rbac.authorization.k8s.io/v1", "ClusterRole", n.Name,
		`rules: [{apiGroups: [""], verbs: [get], resources: [persistentvolumes, persistentvolumeclaims, pods]}]`)
	s.createGlobal("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", n.Name, fmt.Sprintf(
		"roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]",
		n.Name))
	l.refused(`kubectl config view --raw --flatten --minify >config; export KUBECONFIG=config
		kubectl config set-credentials guest --token `+n.Kubectl("create", "token", "default")+` >/dev/null
		kubectl config set-context --current --user guest >/dev/null; nestfs ls data`, "you may not exec", "pods/exec")

	t.Log("operators' commands, from outside the pod")
	must.Contains(t, l.do("kubectl nestfs volumes list"), pv)
	l.refused("kubectl nestfs volumes purge "+n.Name+"/data", "belongs to the claim")
	t.Run("a lock is listed with its node and its server", func(t *testing.T) {
		s := s.in(t)
		s.needLocks()
		s.giveProbe("reader")
		hold(s.Namespace, "reader", "flock", "lock")
		server := s.Get("pv/"+pv, `.metadata.annotations.nestfs\.io/server`)
		must.Contains(t, rig.Output(t, l.command("kubectl nestfs locks | grep "+n.Name)),
			n.Name+"/data", s.node(2).Name, s.release.Namespace+"/"+filepath.Base(server))
	})
}

func TestABlockClaimIsCopiedAsItsImage(t *testing.T) {
	slow(t)
	s := anywhere(t)
	s.needAgent()
	n, l := s.Namespace, newLaptop(s.Namespace)
	do := func(script string) *exec.Cmd { return l.command("export NESTFS_NAMESPACE=" + n.Name + "\n" + script) }
	s.bind(kube.Claim{Name: "data", Block: true, Size: "32Mi"})
	s.bind(kube.Claim{Name: "restored", Block: true, Size: "32Mi"})
	sum := md5.Sum(append(l.random("disk", 1<<20), make([]byte, 31<<20)...))
	rig.Output(t, do("kubectl nestfs cp disk data:"))
	s.run(pod{name: "p", node: 2, block: true})
	must.Equal(t, "the device", sh(n, "p", checksum), fmt.Sprintf("%x  -", sum))
	rig.Refused(t, "is attached to "+s.node(2).Name, "nestfs backup")(kube.Combined(do("kubectl nestfs cp data: .")))
	rig.Output(t, do(`kubectl nestfs backup data data.tgz
		kubectl nestfs restore restored data.tgz; kubectl nestfs cp restored: .`))
	restored, err := os.ReadFile(l.dir + "/restored.img")
	must.OK(t, err)
	must.Equal(t, "a backup that was restored", md5.Sum(restored), sum)
}
