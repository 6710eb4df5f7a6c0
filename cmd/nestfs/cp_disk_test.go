//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// A loopDisk is a file system whose image has only what was synced.
type loopDisk struct{ image, options, dir string }

// newLoopDisk takes the command that makes the file system, and the options that it is mounted with.
func newLoopDisk(t *testing.T, mkfs, options string) loopDisk {
	argv := strings.Fields(mkfs)
	if _, err := exec.LookPath(argv[0]); err != nil {
		must.Skip(t, "%s is not installed", argv[0])
	} else if _, err := os.Stat("/dev/loop-control"); err != nil || os.Geteuid() != 0 {
		must.Skip(t, "this needs root and loop devices")
	}
	d := loopDisk{image: t.TempDir() + "/image", options: options}
	copytest.WriteAt(t, d.image, 320<<20, nil)
	copytest.Pipe(t, nil, exec.Command(argv[0], append(argv[1:], "-q", d.image)...))
	return d.mounted(t)
}

func (d loopDisk) mounted(t *testing.T) loopDisk {
	d.dir = t.TempDir()
	if out, err := exec.Command("mount", "-o", "loop,"+d.options, d.image, d.dir).CombinedOutput(); err != nil {
		must.Skip(t, "a loop device cannot be mounted: %s", out)
	}
	t.Cleanup(func() { copytest.Pipe(t, nil, exec.Command("umount", d.dir)) })
	return d
}

// afterPowerCut returns a directory with what the disk would hold if its power were cut now.
func (d loopDisk) afterPowerCut(t *testing.T) string {
	cut := loopDisk{image: t.TempDir() + "/image", options: d.options}
	copytest.Pipe(t, nil, exec.Command("cp", "--sparse=always", d.image, cut.image))
	return cut.mounted(t).dir
}

func TestAFinishedCopyOutlivesAPowerCut(t *testing.T) {
	for mkfs, options := range map[string]string{"mkfs.ext4": "commit=600", "mkfs.xfs": "nouuid"} {
		t.Run(mkfs, func(t *testing.T) {
			disk, tree := newLoopDisk(t, mkfs, options), copytest.OddTree(t)
			s := startRestartableIn(t, disk.dir)
			succeed(t, "cp", tree, s.url("in"))
			copytest.SameTree(t, disk.afterPowerCut(t)+"/in", tree)

			// Each of these ends with another kind of change, which no later sync takes along.
			for _, name := range []string{".", "large", "a/symlink", "a/b/empty"} {
				out := "/out-" + strings.ReplaceAll(name, "/", "-")
				succeed(t, "cp", s.url("in/"+name), disk.dir+out)
				copytest.SameTree(t, disk.afterPowerCut(t)+out, disk.dir+out)
			}
		})
	}
}

func TestDatesBefore1970AndAfter2038AreKept(t *testing.T) {
	s, tree, out := startRestartable(t), copytest.DatedTree(t, 1960, 2040, 2110, 2300), t.TempDir()
	said := succeed(t, "cp", tree, s.url("in")) + succeed(t, "cp", s.url("in"), out)
	copytest.Pipe(t, copytest.Pipe(t, nil, command("cp", s.url("in/."), "-")), command("cp", "-", s.url("unpacked")))
	for _, copied := range []string{s.dir + "/in", out + "/in", s.dir + "/unpacked"} {
		copytest.SameTree(t, copied, tree)
	}
	must.Contains(t, succeed(t, "ls", s.url("in/1960"), "-o", "json"), `"1960-0`)
	if said != "" {
		t.Error(said)
	}
}

func TestADateThatADiskLacksIsNamed(t *testing.T) {
	disk, tree := newLoopDisk(t, "mkfs.ext4 -I 128", "defaults"), copytest.DatedTree(t, 2040)
	must.Contains(t, succeed(t, "cp", tree, startRestartableIn(t, disk.dir).url("in")),
		"become the nearest", "2040")
	must.Contains(t, succeed(t, "cp", startRestartableIn(t, tree).url("2040"), disk.dir),
		"become the nearest", "2040")
}
