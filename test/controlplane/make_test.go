//go:build controlplane

package controlplane

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// A laptop has stand-ins for kind and minikube, real Helm, and the rig's cluster under one context.
type laptop struct {
	kube.Namespace
	archive string
	env     []string
}

func newLaptop(t *testing.T, context string) laptop {
	rig.Need(t, "make", "jq")
	config := must.Get(clientcmd.LoadFromFile(os.Getenv("KUBECONFIG")))(t)
	config.Contexts[context] = config.Contexts[config.CurrentContext]
	config.CurrentContext = ""
	dir := t.TempDir()
	must.OK(t, clientcmd.WriteToFile(*config, dir+"/kubeconfig"))
	l := laptop{Namespace: kube.New(t), archive: filepath.Join(dir, "nestfs.tar")}
	l.env = append(os.Environ(), "KUBECONFIG="+dir+"/kubeconfig", "ARCHIVE="+l.archive,
		"PATH="+kube.Path(t, "test/controlplane/testdata/bin")+":"+os.Getenv("PATH"))
	t.Cleanup(func() { _, _ = l.TryHelm("uninstall", "nestfs", "--no-hooks") })
	return l
}

// noWait is for a cluster in which no pod ever runs.
const noWait = "--wait=false"

func (l laptop) make(target, helmFlags string) {
	l.T.Helper()
	cmd := exec.Command("make", "-C", kube.Path(l.T, "."), target,
		"NAMESPACE="+l.Name, "HELM_FLAGS="+noWait+" "+helmFlags)
	cmd.Env = l.env
	rig.Output(l.T, cmd)
}

// install does what make does once it has built the image.
func (l laptop) install(target string, env ...string) (string, error) {
	cmd := exec.Command(kube.Path(l.T, "deploy/install-local"), target, l.archive, "dev", l.Name, noWait)
	cmd.Env = append(l.env, env...)
	return kube.Combined(cmd)
}

func TestMakeKindKeepsValuesAndUndoesARefusedUninstall(t *testing.T) {
	skipIfShort(t)
	l := newLaptop(t, "kind-kind")
	l.make("kind", "--set replicaCount=2")
	must.Get(l.install("kind"))(t)
	must.Equal(t, "replicas", l.Get("statefulset/nestfs", ".spec.replicas"), "2")

	rig.Refused(t)(l.TryHelm("uninstall", "nestfs", "--timeout=1s"))
	must.Contains(t, must.Get(l.install("kind"))(t), "rolled back first", "STATUS: deployed")
	must.Equal(t, "replicas", l.Get("statefulset/nestfs", ".spec.replicas"), "2")

	l.make("kind", "--reset-values")
	must.Equal(t, "replicas after a reset", l.Get("statefulset/nestfs", ".spec.replicas"), "1")

	rig.Refused(t, "no kind cluster named other")(l.install("kind", "KIND_CLUSTER_NAME=other"))
}

func TestMakeMinikubeFollowsTheProfileAndNoticesAFailedLoad(t *testing.T) {
	l := newLaptop(t, "work")
	l.make("minikube", `--set-string 'nodeSelector.kubernetes\.io/hostname=work-m02'`)
	must.Contains(t, l.Get("statefulset/nestfs", ".spec.template.spec.nodeSelector"), "work-m02")
	image := l.Get("statefulset/nestfs", ".spec.template.spec.containers[0].image")
	must.Contains(t, rig.Run(t, "tar", "-xOf", l.archive, "manifest.json"), `"RepoTags":["`+image+`"]`)

	rig.Refused(t, "minikube start -p other")(l.install("minikube", "MINIKUBE_PROFILE=other"))
	rig.Refused(t, "no space left", "work-m02", "nothing was installed")(l.install("minikube", "LOAD=failed"))
	rig.Refused(t, "does not list "+image)(l.install("minikube", "LOAD=skipped"))
	must.Contains(t, l.Helm("status", "nestfs"), "REVISION: 1")
}
