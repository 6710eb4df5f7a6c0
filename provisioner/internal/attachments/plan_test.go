//go:build linux

package attachments

import (
	"slices"
	"strings"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
)

// In these cases a list of nodes reads "a:rw b:ro", and each node has one
// VolumeAttachment, whose UID is the node's name.

func attachmentsOf(list string) (attachments []catalog.Attachment) {
	for item := range strings.FieldsSeq(list) {
		node, mode, _ := strings.Cut(item, ":")
		attachments = append(attachments, catalog.Attachment{ID: node, Node: node, ReadOnly: mode == "ro"})
	}
	return attachments
}

// asking returns attachments that were made in the order given, in reverse.
func asking(nodes string) (asked []*storagev1.VolumeAttachment) {
	for i, node := range strings.Fields(nodes) {
		made := metav1.Unix(int64(i), 0)
		asked = append(asked, &storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: node, UID: types.UID(node), CreationTimestamp: made},
			Spec:       storagev1.VolumeAttachmentSpec{NodeName: node},
		})
	}
	slices.Reverse(asked)
	return asked
}

func nodesOf(list []*storagev1.VolumeAttachment) (nodes []string) {
	for _, va := range list {
		nodes = append(nodes, va.Spec.NodeName)
	}
	return nodes
}

func TestTheAttachRule(t *testing.T) {
	const once, pod, many, readers = "ReadWriteOnce ", "ReadWriteOncePod ", "ReadWriteMany ", "ReadOnlyMany "
	for rule, c := range map[string]struct{ modes, held, asked, onlyRead, want, refused string }{
		"the oldest gets a volume for one writer": {modes: once, asked: "b a", want: "b:rw", refused: "a"},
		"and a volume for one pod":                {modes: pod, asked: "a b", want: "a:rw", refused: "b"},
		"a holder keeps it from an older request": {
			modes: once, held: "b:rw", asked: "a b", want: "b:rw", refused: "a",
		},
		"it passes on when its holder has gone": {modes: once, held: "a:rw", asked: "b", want: "b:rw"},
		"nobody asks, so nobody has it":         {modes: once, held: "a:rw"},
		"many may write where that is allowed":  {modes: many, asked: "a b", want: "a:rw b:rw"},
		"a read-only volume has only readers":   {modes: readers, asked: "a b", want: "a:ro b:ro"},
		"a volume with no modes has nobody":     {asked: "a", refused: "a"},
		"readers need a mode that allows them": {
			modes: once, asked: "a b", onlyRead: "b", want: "a:rw", refused: "b",
		},
		"a reader is let in beside the writer": {
			modes: once + readers, asked: "a b", onlyRead: "b", want: "a:rw b:ro",
		},
		"the order of the modes does not matter": {
			modes: readers + once, asked: "a b", onlyRead: "b", want: "a:rw b:ro",
		},
		"a second writer waits, and is not made a reader": {
			modes: once + readers, asked: "a b", want: "a:rw", refused: "b",
		},
		"a reader stays one when the writer goes": {
			modes: once + readers, held: "a:rw b:ro", asked: "b c", want: "b:ro c:rw",
		},
		"a reader is kept when its pods are no longer known": {
			modes: once + readers, held: "a:rw b:ro", asked: "a b", want: "a:rw b:ro",
		},
	} {
		t.Run(rule, func(t *testing.T) {
			r := catalog.Record{AccessModes: strings.Fields(c.modes), Attachments: attachmentsOf(c.held)}
			plan := planAttachments(r, asking(c.asked), func(node string) bool { return node == c.onlyRead })
			if want := attachmentsOf(c.want); !slices.Equal(plan.attachments, want) {
				t.Errorf("the attachments are %v, want %v", plan.attachments, want)
			}
			if !slices.EqualFunc(nodesOf(plan.granted), plan.attachments, func(node string, a catalog.Attachment) bool {
				return node == a.Node
			}) {
				t.Errorf("%v are told of the attachments %v", nodesOf(plan.granted), plan.attachments)
			}
			if got := nodesOf(plan.refused); !slices.Equal(got, strings.Fields(c.refused)) {
				t.Errorf("%v are refused, want %q", got, c.refused)
			}
		})
	}
}
