//go:build controlplane

package controlplane

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func exportBlock(id int, pv, squash string) string {
	return fmt.Sprintf("\nEXPORT\n{\n\tExport_Id = %[1]d;\n\tPath = /export/%[2]s;\n\tPseudo = /export/%[2]s;\n"+
		"\tAccess_Type = RW;\n\tSquash = %[3]s;\n"+
		"\tSecType = sys;\n\tFilesystem_id = %[1]d.%[1]d;\n\tFSAL {\n\t\tName = VFS;\n\t}\n}\n", id, pv, squash)
}

// onExport runs the calling test again with a new directory as /export.
func onExport(t *testing.T, body func(*testing.T)) {
	if os.Getenv("HAS_EXPORT") != "" {
		body(t)
		return
	}
	if os.Mkdir("/export", 0o755) == nil {
		defer os.Remove("/export")
	}
	cmd := exec.Command("sh", "-c", `mount --bind "$0" /export && exec "$@"`, rig.Dir(t), os.Args[0], "-test.v",
		"-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "HAS_EXPORT=1", "RIG_BINARY="+rig.Binary(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	must.Contains(t, rig.Output(t, cmd), "--- PASS: "+t.Name())
}

func TestSwappingWithRealGaneshaAndBack(t *testing.T) {
	rig.Need(t, "ganesha.nfsd", "rpcbind", "rpc.statd")
	onExport(t, func(t *testing.T) {
		n := kube.New(t)
		name := n.Name + "-nfs-server-provisioner"
		n.Apply(kube.GaneshaRelease(n.Name, n.Name, n.Name, "none", false))
		defer n.Kubectl("delete", "storageclass/"+n.Name)
		conf := "NFS_Core_Param\n{\n\tMNT_Port = 20048;\n\tNLM_Port = 32803;\n}\n" +
			"NFSV4 { Graceless = true; RecoveryRoot = /run/ganesha; }\n"
		plain, squashed := "pvc-plain-"+n.Name, "pvc-squashed-"+n.Name
		for i, v := range [][3]string{
			{plain, "no_root_squash", "vers=4.1"},
			{squashed, "root_id_squash", "vers=4.0, noatime"},
		} {
			block := exportBlock(i+1, v[0], v[1])
			conf += block
			rig.Run(t, "mkdir", "-m", "2777", "/export/"+v[0])
			n.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s,
			annotations: {Provisioner_Id: old-id, EXPORT_block: %[2]q,
				pv.kubernetes.io/provisioned-by: cluster.local/%[3]s}},
			spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteMany], storageClassName: %[4]s,
				persistentVolumeReclaimPolicy: Delete, mountOptions: [%[5]s],
			nfs: {server: 127.0.0.1, path: /export/%[1]s}}}`, v[0], block, name, n.Name, v[2]))
			n.Bind(kube.Claim{Name: v[0], Class: n.Name, Size: "1Mi", Spec: "volumeName: " + v[0]})
		}
		must.OK(t, os.WriteFile("/export/vfs.conf", []byte(conf), 0o600))
		must.OK(t, os.WriteFile("/export/nfs-provisioner.identity", []byte("old-id"), 0o600))

		// see describes a volume as a client sees it.
		see := func(c *nfsclient.Client, root nfsclient.Handle) (all string) {
			for uid := range uint32(3) {
				h, a, err := c.Lookup(root, fmt.Sprint(uid))
				must.OK(t, err)
				all += fmt.Sprintf("%d:%d %o %v %s\n", a.UID, a.GID, a.FileMode, a.Mtime, rig.Content(t, c, h))
			}
			return all
		}
		fill := func(c *nfsclient.Client, root nfsclient.Handle) string {
			for uid := range uint32(3) {
				h := rig.Put(t, c.As(uid, uid+10), root, fmt.Sprint(uid), fmt.Sprint("by ", uid))
				must.OK(t, c.As(uid, uid+10).SetAttr(h, nfsclient.Settings{Mode: new(0o604 + uid<<3)}))
			}
			return see(c, root)
		}
		throughGanesha := func(do func(pv string, c *nfsclient.Client, root nfsclient.Handle), pvs ...string) {
			g := must.Get(rig.StartGanesha("/export/vfs.conf", "/export/"+pvs[0]))(t)
			defer g.Stop()
			c := must.Get(nfsclient.Dial(t.Context(), g.NFS, 0))(t)
			defer c.Close()
			for _, pv := range pvs {
				do(pv, c, must.Get(g.Root("/export/"+pv))(t))
			}
		}
		want := map[string]string{}
		throughGanesha(func(pv string, c *nfsclient.Client, root nfsclient.Handle) { want[pv] = fill(c, root) }, plain,
			squashed)

		n.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: user},
		spec: {nodeName: none, containers: [{name: c, image: none}],
			volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}]}}`, plain))
		migrate := func(args ...string) string {
			args = append([]string{"migrate", "--provisioner=cluster.local/" + name}, args...)
			return must.Get(nestfs(t, args...))(t)
		}
		must.Contains(t, migrate(), n.Name+"/user", squashed+": vers=4.0,noatime -> vers=3,noatime")
		rig.Refused(t, "it asks for NFSv4")(nestfs(t, "doctor", "--provisioner=cluster.local/"+name))
		n.Kubectl("delete", "pod/user", "--force", "--grace-period=0")
		n.Await("pod/"+name+"-0", ".status.phase", "Pending")
		must.Contains(t, migrate(), "LOSES THEIR DATA; first copy out what you need:\n  "+n.Name+"/"+name+"-0")
		must.Equal(t, "ready, with the data in an emptyDir", strings.Contains(migrate("--apply"), "Ready"), false)
		n.Kubectl("delete", "statefulset/"+name, "--cascade=foreground")
		must.Contains(t, migrate("--apply"), "Ready")
		must.Equal(t, "options", n.Get("pv/"+squashed, ".spec.mountOptions[*]"), "vers=3 noatime")
		must.Equal(t, "options that work as they are", n.Get("pv/"+plain, ".spec.mountOptions[*]"), "vers=4.1")

		swap := exec.Command(rig.Binary(t), "-provisioner=cluster.local/"+name, "-kubeconfig", kubeconfig(n, name, nil),
			"-server-hostname=127.0.0.1", "-grace-period=0")
		log := filepath.Join(t.TempDir(), "log")
		swap.Stderr = must.Get(os.Create(log))(t)
		must.OK(t, swap.Start())
		defer func() { _ = swap.Process.Kill() }()
		added := n.Bind(kube.Claim{Name: "new", Class: n.Name})
		for pv, uid := range map[string]uint32{plain: 0, squashed: 65534} {
			c, root := rig.Connect(t, "127.0.0.1:2049", "/export/"+pv)
			must.Equal(t, "through nestfs", see(c, root), want[pv])
			four := must.Get(c.Version41("node"))(t)
			must.Equal(t, "in version 4", see(four, must.Get(four.Mount("/export/"+pv))(t)), want[pv])
			big := rig.Put(t, c, root, "big", "")
			must.Get(c.Write(big, make([]byte, 1<<20), 1<<20, true))(t) // past the claim's size
			must.Equal(t, "root's file belongs to", must.Get(c.GetAttr(big))(t).UID, uid)
		}
		want[added] = fill(rig.Connect(t, "127.0.0.1:2049", "/export/"+added))
		n.Kubectl("delete", "pvc/"+plain)
		n.AwaitGone("pv/" + plain)
		must.OK(t, swap.Process.Signal(unix.SIGTERM))
		must.OK(t, swap.Wait())

		must.Equal(t, "vfs.conf", string(must.Get(os.ReadFile("/export/vfs.conf"))(t)),
			strings.Replace(conf, exportBlock(1, plain, "no_root_squash"), "", 1)+
				exportBlock(3, added, "no_root_squash"))
		must.Equal(t, "the new PV",
			n.Get("pv/"+added, ".metadata.annotations['EXPORT_block', 'Export_Id', 'Project_Id', 'Provisioner_Id']"),
			strings.TrimPrefix(exportBlock(3, added, "no_root_squash"), "\n")+" 3 0 old-id")
		said := string(must.Get(os.ReadFile(log))(t))
		must.Contains(t, said, "ignoring -grace-period")
		must.Equal(t, "a Forbidden error is in the log", strings.Contains(said, "forbidden"), false)
		throughGanesha(func(pv string, c *nfsclient.Client, root nfsclient.Handle) {
			must.Equal(t, "back under Ganesha", see(c, root), want[pv])
		}, squashed, added)
	})
}
