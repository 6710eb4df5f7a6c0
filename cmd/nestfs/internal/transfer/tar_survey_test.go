//go:build linux

package transfer_test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

const comment = `nestfs backup 1 {"size":"1Gi"}`

// commented returns a tree with 1 MiB of data and a large hole, and its archive.
func commented(t *testing.T) (tree string, archive []byte) {
	tree = t.TempDir() + "/tree"
	must.OK(t, os.Mkdir(tree, 0o755), os.WriteFile(tree+"/f", copytest.Mebibytes(1, "x"), 0o644))
	copytest.WriteAt(t, tree+"/hole", 20<<20, nil)
	copytest.SetTimes(t, tree, time.Unix(1e9, 0))
	job, out := transfer.Job{InFlight: 1}, bytes.Buffer{}
	place := must.Get(job.Local(tree))(t)
	defer place.Close()
	must.OK(t, job.Copy(t.Context(), place.Source("tree"), must.Get(job.ToTar(&out, comment))(t)))
	return tree, out.Bytes()
}

func TestEachReaderPassesOverACommentInSilence(t *testing.T) {
	tree, archive := commented(t)
	unpacks := func(t *testing.T, cmd *exec.Cmd) {
		cmd.Stdin = bytes.NewReader(archive)
		must.Equal(t, "what it said", string(must.Get(cmd.CombinedOutput())(t)), "")
		copytest.HasNames(t, cmd.Dir, "tree")
	}
	withEachReader(t, func(t *testing.T, unpack func(dir, locale string) *exec.Cmd) {
		out := t.TempDir()
		unpacks(t, unpack(out, "C"))
		copytest.SameTree(t, out+"/tree", tree)
	})
	t.Run("BusyBox", func(t *testing.T) {
		needProgram(t, "BusyBox", "busybox", "--help")
		cmd := exec.Command("busybox", "tar", "-x")
		cmd.Dir = t.TempDir()
		unpacks(t, cmd)
	})
}

func TestAPeekAtAPipeLeavesTheArchiveWhole(t *testing.T) {
	_, archive := commented(t)
	var job transfer.Job
	head, whole, err := job.PeekTar(t.Context(), iotest.HalfReader(bytes.NewReader(archive)))
	must.OK(t, err)
	must.Equal(t, "the comment", head.Comment, comment)
	must.Equal(t, "the first member", head.First.Path, "tree")
	must.Equal(t, "it is whole", bytes.Equal(must.Get(io.ReadAll(whole))(t), archive), true)
}

func TestHolesTakeNoRoom(t *testing.T) {
	_, archive := commented(t)
	var job transfer.Job
	if room := must.Get(job.CheckTar(t.Context(), bytes.NewReader(archive)))(t); room < 1<<20+3*4096 || room > 2<<20 {
		t.Errorf("the files take %d bytes", room)
	}
}
