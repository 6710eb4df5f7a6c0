//go:build controlplane

package controlplane

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

const oldSuffix = "-nfs-server-provisioner"

// installOld installs a release like the Ganesha chart's, by client-side apply as Helm 3 does.
// The edits are pairs of old and new text for its manifests.
func installOld(n kube.Namespace, edits ...string) {
	chart := n.T.TempDir()
	manifests := strings.NewReplacer(edits...).Replace(kube.GaneshaRelease(n.Name, n.Name, n.Name, "none", true))
	must.OK(n.T, os.Mkdir(filepath.Join(chart, "templates"), 0o755))
	must.OK(n.T, os.WriteFile(filepath.Join(chart, "templates", "all.yaml"), []byte(manifests), 0o644))
	must.OK(n.T, os.WriteFile(filepath.Join(chart, "Chart.yaml"),
		[]byte("{apiVersion: v2, name: nfs-server-provisioner, version: 1.8.0}"), 0o644))
	n.Helm("install", n.Name, chart, "--server-side=false")
	n.T.Cleanup(func() { _, _ = n.TryHelm("uninstall", n.Name, "--no-hooks") })
}

func takeOver(n kube.Namespace, flags ...string) (string, error) {
	return n.TryHelm(append([]string{
		"upgrade", n.Name, kube.Path(n.T, "deploy/chart"), "--reset-values",
		"--set=takeOverGanesha=true,node.enabled=false,storageClass.name=" + n.Name,
	}, flags...)...)
}

func TestATakeoverCannotRenameTheServer(t *testing.T) {
	n := kube.New(t)
	installOld(n, n.Name+oldSuffix, "files")
	address := n.Get("service/files", ".spec.clusterIP")
	rig.Refused(t, "set fullnameOverride=files")(takeOver(n))
	rig.Refused(t, "set takeOverGanesha=true")(takeOver(n, "--set=takeOverGanesha=false"))
	must.Get(takeOver(n, "--set=fullnameOverride=files"))(t)
	must.Equal(t, "the address", n.Get("service/files", ".spec.clusterIP"), address)
	rig.Refused(t, "set fullnameOverride=files")(takeOver(n, "--set=fullnameOverride=other"))
}

func TestATakeoverDropsNoRestrictionInSilence(t *testing.T) {
	n := kube.New(t)
	installOld(n, "- {name: POD_IP,", "- {name: NESTFS_ALLOW, value: 10.0.0.0/8}\n            - {name: POD_IP,",
		"args: [", "args: [-max-exports=5, ")
	rig.Refused(t, "restricted by NESTFS_ALLOW")(takeOver(n))
	must.Contains(t, must.Get(takeOver(n, "--set=allow={10.0.0.0/8}"))(t), "-max-exports=5 no longer applies")
}

func TestATakeoverKeepsHowTheServiceIsExposed(t *testing.T) {
	n := kube.New(t)
	const selector = "  selector: {app: nfs-server-provisioner,"
	installOld(n, selector, "  type: NodePort\n  externalIPs: [192.0.2.7]\n"+selector)
	service := "service/" + n.Name + oldSuffix
	exposure := func() string {
		return n.Get(service, ".spec['type','clusterIP','externalIPs']") +
			n.Get(service, `.spec.ports[?(@.name=="nfs")].nodePort`)
	}
	before := exposure()
	for range 2 {
		must.Contains(t, must.Get(takeOver(n))(t), "of type NodePort with external IPs")
		must.Equal(t, "the Service", exposure(), before)
	}
}

func TestAfterATakeoverEveryPortOfTheServiceLeadsToThePod(t *testing.T) {
	n := kube.New(t)
	installOld(n)
	for range 2 {
		must.Get(takeOver(n))(t)
	}
	client, name := admin(t), n.Name+oldSuffix
	service := must.Get(client.CoreV1().Services(n.Name).Get(t.Context(), name, metav1.GetOptions{}))(t)
	server := must.Get(client.AppsV1().StatefulSets(n.Name).Get(t.Context(), name, metav1.GetOptions{}))(t)
	var offered []string
	for _, port := range server.Spec.Template.Spec.Containers[0].Ports {
		offered = append(offered, port.Name+"/"+string(port.Protocol))
	}
	must.Contains(t, strings.Join(offered, " "), "nfs/TCP")
	for _, port := range service.Spec.Ports {
		target := port.TargetPort.StrVal + "/" + string(port.Protocol)
		if port.TargetPort.Type == intstr.String && !slices.Contains(offered, target) {
			t.Errorf("the port %s leads to %s, and the pod has %v", port.Name, target, offered)
		}
	}
}

func TestTheOldChartsValuesAreObeyedOrRefusedByName(t *testing.T) {
	const old = "takeOverGanesha: true\n"
	must.Contains(t, render(t, old+"securityContext: {capabilities: {add: [DAC_READ_SEARCH, SYS_RESOURCE]}}"),
		`"add":["DAC_READ_SEARCH","SYS_RESOURCE","CHOWN","DAC_OVERRIDE","FOWNER","FSETID","NET_BIND_SERVICE"]`)
	must.Contains(t, render(t, old+"securityContext: {capabilities: {add: []}}"), `"add":[]`)
	must.Contains(t, render(t, old+"service: {externalIPs: [192.0.2.7]}"), `externalIPs: ["192.0.2.7"]`)
	for values, want := range map[string]string{
		"service: {clusterIP: 10.0.0.1}": "clusterIP",
		"service: {nfsNodePort: 32049}":  "nfsNodePort",
		"extraArgs: {grace-period: 0}":   "extraArgs",
		"priorityClass: {create: true}":  "priorityClass",
	} {
		rig.Refused(t, want)(tryRender(t, old+values))
	}
}
