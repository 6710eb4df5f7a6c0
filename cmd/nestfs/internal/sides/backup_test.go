//go:build linux

package sides

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nestfs/nestfs/provisioner/lookup"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func withComment(t *testing.T, comment string, rest []byte) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	global := tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": comment}}
	must.OK(t, w.WriteHeader(&global), w.Flush())
	return append(out.Bytes(), rest...)
}

func TestWhatClaimAnArchiveGets(t *testing.T) {
	tree := copytest.ArchiveOf(t, tar.Header{Name: "./", Typeflag: tar.TypeDir})
	image := copytest.HalfOfAFile(t, "db.img")
	imageSize := must.Get(tar.NewReader(bytes.NewReader(image)).Next())(t).Size
	old := must.Get(os.ReadFile("../../testdata/backup-5f52bec.tar.gz"))(t)
	// Users' backups hold this text.
	backup := withComment(t, `nestfs backup 1 {"size":"3Gi","volumeMode":"Filesystem",`+
		`"accessModes":["ReadWriteOnce"],"class":"fast"}`, tree)
	larger, block := resource.MustParse("5Gi"), lookup.Spec{VolumeMode: corev1.PersistentVolumeBlock}
	for name, c := range map[string]struct {
		archive []byte
		asked   lookup.Spec
		isPipe  bool
		want    string
	}{
		"a backup": {backup, lookup.Spec{}, true, "3Gi Filesystem [ReadWriteOnce] fast"},
		"a backup, with flags": {
			backup, lookup.Spec{Size: larger, Class: "b"}, true, "5Gi Filesystem [ReadWriteOnce] b",
		},
		"release 5f52bec's":      {old, lookup.Spec{}, false, "1Gi Filesystem [ReadWriteMany]"},
		"git's":                  {withComment(t, "5f52bec", tree), lookup.Spec{}, false, "1Gi Filesystem"},
		"an empty one":           {copytest.ArchiveOf(t), lookup.Spec{}, false, "1Gi Filesystem"},
		"a pipe with no size":    {old, lookup.Spec{}, true, "pass --claim-size"},
		"a pipe with a size":     {old, lookup.Spec{Size: larger}, true, "5Gi Filesystem"},
		"an image with no mode":  {image, lookup.Spec{}, false, "pass --volume-mode Block or"},
		"an image with its mode": {image, block, true, fmt.Sprint(imageSize>>20, "Mi Block [ReadWriteOnce]")},
		"a tree as an image":     {backup, block, false, "takes one file"},
		"one that is cut short":  {tree[:512], lookup.Spec{}, false, "cut short"},
		"no archive":             {[]byte("text"), lookup.Spec{Size: larger}, true, "must be a tar file"},
		"a damaged record":       {withComment(t, backupMark+"{", tree), lookup.Spec{}, false, "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			var file io.Reader
			if !c.isPipe {
				file = bytes.NewReader(c.archive)
			}
			restore := Copy{In: bytes.NewReader(c.archive)}
			spec, err := restore.specFor(t.Context(), c.asked, file)
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprintf("%s %s %v %s", &spec.Size, spec.VolumeMode, spec.AccessModes, spec.Class)
			}
			must.Contains(t, got, c.want)
		})
	}
}
