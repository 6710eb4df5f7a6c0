package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/objects"
)

func (v *view) checkPods() []finding.Finding {
	if v.pods.err != nil {
		return []finding.Finding{finding.Skip("pods", v.pods.err)}
	}
	var found []finding.Finding
	using := objects.Consumers(v.pods.items, v.volumes)
	for _, pod := range using {
		if v.isDown(pod.Spec.NodeName) {
			continue // its node's finding names it
		}
		check := "pod " + objects.Key(&pod)
		events := v.warningsAbout(&pod)
		// Later failures are mostly echoes of the first.
		failure := slices.IndexFunc(events, hasReason("FailedMount", "FailedAttachVolume", "FailedMapVolume"))
		if deleted := pod.DeletionTimestamp; deleted != nil && time.Since(deleted.Time) > stuckAfter {
			found = append(found, finding.Fail(check,
				"it is stuck terminating on "+pod.Spec.NodeName+", most likely because its server is gone",
				"bring the server back, or run nestfs node unmount --server ADDRESS in that node's agent"))
		} else if pod.Status.Phase == corev1.PodPending && failure >= 0 {
			why := oneLine(events[failure].Message)
			if _, output, found := strings.Cut(why, "Output: "); found {
				why = output
			}
			found = append(found, finding.Fail(check, "it cannot start: "+why, remedyFor(why)))
		}
		if i := slices.IndexFunc(events, hasReason(names.ReasonFSGroupIgnored)); i >= 0 {
			found = append(found, finding.Warn(check, events[i].Message,
				`use a class with csi: "true", such as nestfs-csi, or one whose uid, gid and mode fit the pod`))
		}
	}
	return finding.OrPass(found, "pods", "%d use volumes, none stuck on a node that is up", len(using))
}

func hasReason(reasons ...string) func(corev1.Event) bool {
	return func(e corev1.Event) bool { return slices.Contains(reasons, e.Reason) }
}

// whyNotRunning says why a pod is not running, or "" if it is.
func (v *view) whyNotRunning(pod *corev1.Pod) string {
	for _, c := range pod.Status.ContainerStatuses {
		if last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); !c.Ready && last != nil {
			why := cmp.Or(lastLine(last.Message), last.Reason)
			return fmt.Sprintf("it keeps ending with status %d: %s", last.ExitCode, why)
		}
		if w := c.State.Waiting; w != nil && w.Message != "" {
			return w.Reason + ": " + w.Message
		}
	}
	if events := v.warningsAbout(pod); pod.Status.Phase == corev1.PodPending && len(events) > 0 {
		return oneLine(events[len(events)-1].Message)
	}
	return ""
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Consumers returns the pods that would hang if a provisioner's servers went,
// and with agent set, if the node agent went too.
func Consumers(ctx context.Context, client kubernetes.Interface, provisioner string, agent bool) ([]string, error) {
	volumes, err := client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	pods, podsErr := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err := errors.Join(err, podsErr); err != nil {
		return nil, fmt.Errorf("find the pods that use volumes: %w", err)
	}
	affected := slices.DeleteFunc(volumes.Items, func(pv corev1.PersistentVolume) bool {
		return pv.Annotations[names.ProvisionedBy] != provisioner && (!agent || !objects.NeedsAgent(&pv))
	})
	var list []string
	for _, pod := range objects.Consumers(pods.Items, affected) {
		list = append(list, objects.Key(&pod))
	}
	return list, nil
}

// remedies are for what other programs say, which seldom names the cause.
var remedies = []struct{ sign, remedy string }{
	{"statd is not running", "the node needs the agent, with node.statd=true; or put vers=4.2 in the class"},
	{"unknown filesystem type", "the node's kernel has no NFS client; run modprobe nfs on the host"},
	{"Protocol not supported", "the PV's NFS version is one that its server or the node's kernel lacks; " +
		"for 4.0, run nestfs migrate --apply"},
	{"incorrect mount option", "correct the mountOptions of the PV, and of its class"},
	{"not permitted", "a rootless container engine cannot mount NFS; use a rootful one"},
	{"Connection refused", "either the server is down, or the node has no port mapper and needs the agent"},
	{"No such file or directory", "the server has no such volume; the claim's events say why"},
	{"Multi-Attach", "a ReadWriteOnce device is on one node at a time; stop the other pod"},
	{"CSINode", "that node has no agent; set node.enabled=true, with tolerations that fit it"},
	{"registered CSI drivers", "that node's agent is not running, or node.kubeletDir is wrong"},
	{"losetup", "kubelet needs a losetup on the node, and must be 1.22 or later"},
	{"unbound immediate PersistentVolumeClaims", "the server's own claim needs a disk; " +
		"set persistence.storageClass to another class, or persistence.enabled=false"},
	{"Image", "load the image into the nodes, as make kind does, or set image.repository and image.tag"},
	{"hostPath type check", "set node.kubeletDir to kubelet's --root-dir"},
}

func remedyFor(message string) string {
	for _, r := range remedies {
		if strings.Contains(message, r.sign) {
			return r.remedy
		}
	}
	return "do as that says; kubectl describe and kubectl logs show more"
}
