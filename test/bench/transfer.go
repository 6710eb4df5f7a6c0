//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
)

// A copyRun is one command that makes a file or a tree.
type copyRun struct {
	result string
	argv   []string
}

// output runs the command.
func (r copyRun) output() string {
	out, err := exec.Command(r.argv[0], r.argv[1:]...).CombinedOutput()
	if err != nil {
		check(fmt.Errorf("%s: %w: %s", r.argv[0], err, out))
	}
	return string(out)
}

// milliseconds runs the command, and removes its result.
func (r copyRun) milliseconds() float64 {
	unix.Sync()
	took := timed(func() { r.output() })
	must(os.Stat(r.result))
	check(os.RemoveAll(r.result))
	return took.Seconds() * 1000
}

// peakMiB runs the command, and watches its memory. The kernel's own figure for a child starts at its parent's.
func (r copyRun) peakMiB() int64 {
	var peak int64
	cmd := exec.Command(r.argv[0], r.argv[1:]...)
	check(cmd.Start())
	stop := repeat(10*time.Millisecond, func() error {
		if now, err := rig.Memory(cmd.Process.Pid, "VmHWM"); err == nil { // it may have ended
			peak = max(peak, now>>20)
		}
		return nil
	})
	check(cmd.Wait())
	stop()
	return peak
}

func compareRuns(name string, ours, other copyRun) {
	var times [2]series
	for range *rounds {
		times[0], times[1] = append(times[0], ours.milliseconds()), append(times[1], other.milliseconds())
	}
	fmt.Printf("| %s | %v | %v | %.2f |\n", name, times[0], times[1], times[1].median()/times[0].median())
}

func nestfsCp(result string, args ...string) copyRun {
	return copyRun{result, append([]string{must(rig.Build()), "cp"}, args...)}
}

// measureLargeCopies times nestfs cp, beside libnfs's nfs-cp on the same server.
func measureLargeCopies(dir string) {
	s := startNestfs(makeOpenDir(dir + "/served"))
	defer s.kill()
	url, libnfs := "nfs://"+s.addr+"/work/", func(name string) string { return fmt.Sprintf(s.url, "work/"+name) }
	work, large, out := makeOpenDir(s.dir+"/work"), dir+"/large", dir+"/out"
	check(os.WriteFile(large, bytes.Repeat(content, 4), 0o644))
	check(os.Link(large, work+"/large"))

	printColumns("256 MiB, in milliseconds", "`nestfs cp`", "`nfs-cp`", "Ratio")
	compareRuns("To the server",
		nestfsCp(work+"/in", large, url+"in"), copyRun{work + "/in", []string{"nfs-cp", large, libnfs("in")}})
	compareRuns("From the server, with `sync` of the file after `nfs-cp`", nestfsCp(out, url+"large", out),
		copyRun{out, []string{"sh", "-c", `nfs-cp "$0" "$1" && sync "$1"`, libnfs("large"), out}})
	compareRuns("From the server, where only `nestfs cp` syncs",
		nestfsCp(out, url+"large", out), copyRun{out, []string{"nfs-cp", libnfs("large"), out}})
}

// measureTreeCopies times nestfs cp on small files, and watches its memory.
func measureTreeCopies(dir string) {
	s := startNestfs(makeOpenDir(dir + "/served"))
	defer s.kill()
	url, in := "nfs://"+s.addr+"/", s.dir+"/in"
	small := makeSmallFiles(dir+"/small", 10_000)
	printColumns("Milliseconds", "`nestfs cp`", "With one call in flight", "Ratio")
	compareRuns("10,000 files of 4 KiB to the server",
		nestfsCp(in, small, url+"in"), nestfsCp(in, small, url+"in", "--in-flight=1"))

	many := makeSmallFiles(dir+"/many", *files/10)
	check(os.WriteFile(many+"/large", bytes.Repeat(content, 8), 0o644))
	printColumns("Peak memory, MiB", "To the server", "From it")
	for i, tree := range []string{small, many} {
		to, back := fmt.Sprint(url, i), fmt.Sprint(dir, "/out", i)
		fmt.Printf("| %s | %d | %d |\n", []string{"10,000 files", fmt.Sprint(*files/10, " files and 512 MiB")}[i],
			nestfsCp("", tree, to).peakMiB(), nestfsCp("", to, back).peakMiB())
	}
}

// measureSyncs times nestfs sync on trees in which two files have changed.
func measureSyncs(dir string) {
	s := startNestfs(makeOpenDir(dir + "/served"))
	defer s.kill()
	printColumns("`nestfs sync` with two files changed", "Files sent", "Milliseconds", "Peak memory, MiB")
	for _, n := range []int{*files / 100, *files / 10} {
		tree := makeSmallFiles(fmt.Sprint(dir, "/", n), n)
		sync := copyRun{argv: []string{must(rig.Build()), "sync", tree, fmt.Sprint("nfs://", s.addr, "/", n)}}
		changeTwo := func() {
			for _, i := range []int{0, n - 1} {
				check(os.WriteFile(smallFileName(tree, i), content[:4096], 0o644))
			}
			unix.Sync()
		}
		sync.output()
		var times series
		var mostSent int
		for range *rounds {
			changeTwo()
			var summary string
			times = append(times, timed(func() { summary = sync.output() }).Seconds()*1000)
			mostSent = max(mostSent, must(strconv.Atoi(strings.Fields(summary)[0])))
		}
		changeTwo()
		fmt.Printf("| %d files | %d | %v | %d |\n", n, mostSent, times, sync.peakMiB())
	}
}

func smallFileName(dir string, i int) string {
	return makeOpenDir(fmt.Sprint(dir, "/", i/100)) + "/" + fileName(i)
}

func makeSmallFiles(dir string, n int) string {
	for i := range n {
		check(os.WriteFile(smallFileName(dir, i), content[:4096], 0o644))
	}
	return dir
}
