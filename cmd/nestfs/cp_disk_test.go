//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/test/must"
)

// A loopDisk is a file system whose image has only what was synced.
type loopDisk struct{ image, options, dir string }

// newLoopDisk takes the command that makes the file system, and the options that it is mounted with.
func newLoopDisk(t *testing.T, mkfs, options string) loopDisk {
	argv := strings.Fields(mkfs)
	if _, err := exec.LookPath(argv[0]); err != nil {
		lacks(t, argv[0]+" is not installed")
	} else if _, err := os.Stat("/dev/loop-control"); err != nil || os.Geteuid() != 0 {
		lacks(t, "this needs root and loop devices")
	}
	d := loopDisk{image: t.TempDir() + "/image", options: options}
	writeAt(t, d.image, 320<<20, nil)
	pipe(t, nil, exec.Command(argv[0], append(argv[1:], "-q", d.image)...))
	return d.mounted(t)
}

func (d loopDisk) mounted(t *testing.T) loopDisk {
	d.dir = t.TempDir()
	if out, err := exec.Command("mount", "-o", "loop,"+d.options, d.image, d.dir).CombinedOutput(); err != nil {
		lacks(t, fmt.Sprintf("a loop device cannot be mounted: %s", out))
	}
	t.Cleanup(func() { pipe(t, nil, exec.Command("umount", d.dir)) })
	return d
}

// afterPowerCut returns a directory with what the disk would hold if its power were cut now.
func (d loopDisk) afterPowerCut(t *testing.T) string {
	cut := loopDisk{image: t.TempDir() + "/image", options: d.options}
	pipe(t, nil, exec.Command("cp", "--sparse=always", d.image, cut.image))
	return cut.mounted(t).dir
}

func TestAFinishedCopyOutlivesAPowerCut(t *testing.T) {
	for mkfs, options := range map[string]string{"mkfs.ext4": "commit=600", "mkfs.xfs": "nouuid"} {
		t.Run(mkfs, func(t *testing.T) {
			disk, tree := newLoopDisk(t, mkfs, options), oddTree(t)
			s := startRestartableIn(t, disk.dir)
			succeed(t, "cp", tree, s.url("in"))
			sameTree(t, disk.afterPowerCut(t)+"/in", tree)

			// Each of these ends with another kind of change, which no later sync takes along.
			for _, name := range []string{".", "large", "a/symlink", "a/b/empty"} {
				out := "/out-" + strings.ReplaceAll(name, "/", "-")
				succeed(t, "cp", s.url("in/"+name), disk.dir+out)
				sameTree(t, disk.afterPowerCut(t)+out, disk.dir+out)
			}
		})
	}
}

func TestWhatAServerLosesBeforeItsCommitIsWrittenAgain(t *testing.T) {
	s, file, data := startRestartable(t, "--nfs4=false"), t.TempDir()+"/f", []byte("precious")
	must.OK(t, os.WriteFile(file, data, 0o644))
	url := s.relay(atCall(t, gonfs.NFSProcedureWrite, 1, func(func() []byte) []byte {
		const unstable, verifierBeforeRestart = 0, 1
		return binary.BigEndian.AppendUint64(words(0, 0, 0, uint32(len(data)), unstable), verifierBeforeRestart)
	}))
	succeed(t, "cp", file, url)
	hasContent(t, s.dir+"/f", data)
}

func inYear(year int) time.Time { return time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC) }

// datedTree has a file, a link and a directory of each year.
func datedTree(t *testing.T, years ...int) string {
	top := t.TempDir()
	for _, year := range years {
		dir := fmt.Sprint(top, "/", year)
		must.OK(t, errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/f", nil, 0o644), os.Symlink("f", dir+"/link")))
		setTimes(t, dir, inYear(year))
		if info, err := os.Stat(dir); err != nil || info.ModTime().Year() != year {
			lacks(t, fmt.Sprint("the disk of temporary files has no year ", year))
		}
	}
	return top
}

func TestDatesBefore1970AndAfter2038AreKept(t *testing.T) {
	s, tree, out := startRestartable(t), datedTree(t, 1960, 2040, 2110, 2300), t.TempDir()
	said := succeed(t, "cp", tree, s.url("in")) + succeed(t, "cp", s.url("in"), out)
	pipe(t, pipe(t, nil, command("cp", s.url("in/."), "-")), command("cp", "-", s.url("unpacked")))
	for _, copied := range []string{s.dir + "/in", out + "/in", s.dir + "/unpacked"} {
		sameTree(t, copied, tree)
	}
	contains(t, succeed(t, "ls", s.url("in/1960"), "-o", "json"), `"1960-0`)
	if said != "" {
		t.Error(said)
	}
}

func TestADateThatVersion3LacksIsNamed(t *testing.T) {
	s := startRestartable(t, "--nfs4=false")
	for year, nearest := range map[int]int{1960: 1970, 2110: 2106} {
		name := fmt.Sprint(year)
		contains(t, succeed(t, "cp", datedTree(t, year)+"/"+name+"/f", s.url(name)), "become the nearest", name)
		if info, err := os.Stat(s.dir + "/" + name); err != nil || info.ModTime().UTC().Year() != nearest {
			t.Fatalf("%d did not become %d: %v", year, nearest, err)
		}
		setTime(t, s.dir+"/"+name, inYear(year))
		contains(t, succeed(t, "cp", s.url(name), t.TempDir()), "may lie beyond", name)
	}
	tree := datedTree(t, 2040, 2100)
	if said := succeed(t, "cp", tree, s.url("within")); said != "" {
		t.Error(said)
	}
	sameTree(t, s.dir+"/within", tree)
}

func TestADateThatADiskLacksIsNamed(t *testing.T) {
	disk, tree := newLoopDisk(t, "mkfs.ext4 -I 128", "defaults"), datedTree(t, 2040)
	contains(t, succeed(t, "cp", tree, startRestartableIn(t, disk.dir).url("in")), "become the nearest", "2040")
	contains(t, succeed(t, "cp", startRestartableIn(t, tree).url("2040"), disk.dir), "become the nearest", "2040")
}
