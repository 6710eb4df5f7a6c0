//go:build controlplane

package controlplane

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// awaitListed waits until a server lists a volume with these columns.
func awaitListed(t *testing.T, s *rig.Server, columns ...string) {
	t.Helper()
	kube.Eventually(t, func() error {
		out, _ := nestfs(t, "volumes", "--dir", s.Dir)
		if want := strings.Join(columns, " "); !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
			return fmt.Errorf("no %q in:\n%s", want, out)
		}
		return nil
	})
}

func awaitFile(t *testing.T, pattern string) {
	t.Helper()
	kube.Eventually(t, func() error {
		if found, _ := filepath.Glob(pattern); len(found) == 0 {
			return fmt.Errorf("there is no %s", pattern)
		}
		return nil
	})
}

func TestAVolumeThatIsReusedByHandIsNotPurged(t *testing.T) {
	r, s := running(t, "storageClass.reclaimPolicy=Retain")
	pv := r.Bind(kube.Claim{Name: "first", Class: r.Name})
	r.Kubectl("delete", "pvc/first")
	r.Await("pv/"+pv, ".status.phase", "Released")
	r.Kubectl("patch", "pv/"+pv, "-p", `{"spec":{"claimRef":{"name":"second","uid":null}}}`)
	must.Equal(t, "the PV", r.Bind(kube.Claim{Name: "second", Class: r.Name}), pv)
	awaitFile(t, filepath.Join(s.Dir, "by-claim", r.Name, "second"))

	r.Kubectl("delete", "pvc/second", "pv/"+pv)
	r.Apply(fmt.Sprintf("{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, "+
		"spec: {storageClassName: %[1]s, capacity: {storage: 1Gi},"+
		" accessModes: [ReadWriteMany], nfs: {server: 127.0.0.1, path: /export/%s/sub}}}", r.Name, pv))
	rig.Refused(t, "the PV "+r.Name+" leads to")(nestfs(t, "volumes", "--dir", s.Dir, "purge", pv))
	r.Bind(kube.Claim{Name: "third", Class: r.Name, Spec: "volumeName: " + r.Name})
	awaitListed(t, s, pv, "live", r.Name+"/third")
	rig.Refused(t, "belongs to the claim "+r.Name+"/third")(nestfs(t, "volumes", "--dir", s.Dir, "purge", pv))
}

func TestDataAndRecordsThatGoMissingComeBack(t *testing.T) {
	r, s := running(t, "storageClass.parameters.onDelete=archive")
	pv := r.Bind(kube.Claim{Name: "data", Class: r.Name, Size: "1Mi"})
	c, root := mount(t, s, pv)
	rig.Put(t, c, root, "f", "kept")

	t.Log("a directory that is put back is served again")
	dir, aside := filepath.Join(s.Dir, pv), filepath.Join(s.Dir, "aside")
	s.Kill()
	must.OK(t, os.Rename(dir, aside))
	must.OK(t, s.Start())
	r.AwaitEvent("data", "DataLost")
	rig.Refused(t, "belongs to the claim")(nestfs(t, "volumes", "--dir", s.Dir, "purge", pv))
	must.OK(t, os.Rename(aside, dir))
	awaitListed(t, s, pv, "live")

	t.Log("without its record, a volume gets its class's settings from its PV")
	lost := r.Bind(kube.Claim{Name: "lost", Class: r.Name})
	s.Kill()
	rig.Run(t, "rm", "-r", filepath.Join(s.Dir, ".nestfs"), filepath.Join(s.Dir, lost))
	must.OK(t, s.Start())
	awaitListed(t, s, pv, "live", r.Name+"/data", "Filesystem", "1Mi")
	c, root = mount(t, s, pv)
	_, err := c.Write(rig.Lookup(t, c, root, "f"), make([]byte, 1<<20), 4096, false)
	must.Equal(t, "a write past the size", err, error(unix.ENOSPC))
	r.Kubectl("delete", "pvc", "data", "lost")
	awaitFile(t, s.Dir+"/archive/*/f")
	r.AwaitGone("pv/" + lost)
}

func TestASmallDiskIsNeitherFilledByACloneNorStuckWhenFull(t *testing.T) {
	r, dir, other := install(t, "storageClass.parameters.enforceCapacity=false"), rig.MountPoint(t), t.TempDir()
	rig.Run(t, "sh", "-ec", `mount -t tmpfs -o size=32m none "$0"; touch "$0/vfs.conf" "$1/precious"`, dir, other)
	s := r.serve(&rig.Server{Dir: dir})
	source := r.Bind(kube.Claim{Name: "source", Class: r.Name, Size: "1Mi"})
	rig.Run(t, "sh", "-ec", `cd "$0"; head -c 20M /dev/zero >big; mkdir mnt; mount --bind "$1" mnt`,
		filepath.Join(dir, source), other)

	const from = "dataSource: {kind: PersistentVolumeClaim, name: source}"
	r.Apply(kube.Claim{Name: "small", Class: r.class("enforced", ""), Size: "1Mi", Spec: from}.Manifest() +
		kube.Claim{Name: "copy", Class: r.Name, Spec: from}.Manifest())
	r.AwaitEvent("small", "ask for 21Mi or more")
	r.AwaitEvent("copy", "would fill the server's disk")
	r.Kubectl("delete", "pvc", "small", "copy")

	t.Log("what is mounted in a volume is not deleted with it")
	full := r.Bind(kube.Claim{Name: "full", Class: r.Name})
	r.Kubectl("delete", "pvc/source")
	awaitLog(t, s, "is a mount; unmount it")
	must.Get(os.Stat(other + "/precious"))(t)

	t.Log("deleting a claim frees a full disk")
	fill := exec.Command("sh", "-c", "cat /dev/zero >"+filepath.Join(dir, full, "f"))
	rig.Refused(t, "No space left")(kube.Combined(fill))
	r.Kubectl("delete", "pvc/full")
	r.AwaitGone("pv/" + full)
}

func TestAWriterOfABlockVolumeNeverGetsAReadOnlyAttachment(t *testing.T) {
	r, s := running(t, "node.enabled=true")
	pv := r.Bind(kube.Claim{Name: "disk", Class: r.Name, Block: true, Access: "ReadWriteOnce, ReadOnlyMany"})
	attach := func(node string, readOnly bool) string {
		r.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %[1]s},
			spec: {nodeName: %[1]s, containers: [{name: c, image: none}],
			volumes: [{name: v, persistentVolumeClaim: {claimName: disk, readOnly: %t}}]}}`, node, readOnly))
		r.Apply(fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: %s-%s},
			spec: {attacher: block.nestfs.io, nodeName: %[2]s, source: {persistentVolumeName: %s}}}`, r.Name, node, pv))
		return "volumeattachment/" + r.Name + "-" + node
	}
	write := func(attachment string) error {
		r.Await(attachment, ".status.attached", "true")
		c, root := rig.Connect(t, s.Addr(), r.Get(attachment, ".status.attachmentMetadata.path"))
		_, err := c.Write(rig.Lookup(t, c, root, "nestfs-block.img"), []byte("x"), 0, true)
		return err
	}
	first := attach("first", false)
	must.OK(t, write(first))
	must.Equal(t, "a reader's write", write(attach("reader", true)), error(unix.EROFS))
	second := attach("second", false)
	r.AwaitOutput("stop the pod there first", "get", second, "-o", "jsonpath={.status.attachError.message}")
	r.Kubectl("delete", first)
	must.OK(t, write(second))

	t.Log("the release that runs the agent cannot go under another's Block pods")
	must.Get(nestfs(t, "check-unused", "example.com/other"))(t)
	rig.Refused(t, r.Name+"/second")(nestfs(t, "check-unused", "example.com/other", "--agent"))
}
