//go:build linux

package workload

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// manyFiles are more than nestfs mount lets the kernel remember.
const manyFiles = 20_000

// ManyFiles makes the directory to serve for ListMany. It is in memory, because making the files is otherwise slow.
func ManyFiles(t *testing.T) string {
	dir := rig.MountPoint(t)
	must.OK(t, unix.Mount("none", dir, "tmpfs", 0, "nr_inodes=0"), os.Mkdir(dir+"/many", 0o755))
	for i := range manyFiles {
		must.OK(t, unix.Mknod(fmt.Sprint(dir, "/many/", i), unix.S_IFREG|0o644, 0))
	}
	return dir
}

// ListMany checks that a listing has each name once, and that a working
// directory and an open file keep their paths while the mount forgets the rest.
func ListMany(t *testing.T, mnt string) {
	must.Equal(t, "what the script says", rig.Sh(t, mnt, `mkdir -p a/b; cd a/b; exec 3>f
		list() { ls -lUn ../../many | awk 'NR > 1 { all++; different += !seen[$NF]++ } END { print all, different }'; }
		list; sleep 5; echo text >&3; realpath . /dev/fd/3; cat f; list`),
		fmt.Sprintf("%[1]d %[1]d\n%[2]s/a/b\n%[2]s/a/b/f\ntext\n%[1]d %[1]d", manyFiles, mnt))
}
