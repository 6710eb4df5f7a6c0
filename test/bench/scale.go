//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

const (
	filesPerDir = 1000
	// knownFor is how long a file has existed when the server is stopped.
	knownFor = 30 * time.Second
	// sampled handles are used after each restart.
	sampled = 1000
)

// A tree is a served directory that a client has filled.
type tree struct {
	*server
	handles []nfsclient.Handle
	idle    int64 // the server's memory when it was empty
}

// measureScale weighs the index, and times restarts with and without its stored copy.
func measureScale(dir string) {
	t := &tree{server: startNestfs(makeOpenDir(dir))}
	defer func() { t.kill() }()
	time.Sleep(time.Second)
	t.idle = t.memory("VmRSS")
	fmt.Printf("\nIdle: %.1f MiB\n", float64(t.idle)/(1<<20))

	t.grow(*files / 10)
	time.Sleep(knownFor)
	early := must(os.ReadFile(t.indexFile()))
	t.grow(*files)
	time.Sleep(knownFor)
	fmt.Printf("\n%d files, made through NFS: %d bytes a file in memory at the peak, and %d on disk\n",
		len(t.handles), t.memoryPerFile(), must(os.Stat(t.indexFile())).Size()/int64(len(t.handles)))

	printColumns("After", "Start to first old handle, s", "Slowest of 1000 more, s", "Mounting a subdirectory, s",
		"Until the walk ends, s", "Bytes a file")
	t.kill()
	t.restart("`kill -9`")
	t.stop()
	t.restart("a stop")
	t.kill()
	check(os.Truncate(t.indexFile(), must(os.Stat(t.indexFile())).Size()/2+1))
	t.restart("the stored index was cut short")
	t.kill()
	check(os.WriteFile(t.indexFile(), early, 0o600))
	t.restart("a stale one was put back")
	t.kill()
	check(os.Remove(t.indexFile()))
	t.restart("it was deleted")
	t.replaceOnDisk()
}

func indexDir(dir string) string { return filepath.Join(dir, nfsserver.DefaultStateDir, "index") }

func (t *tree) indexFile() string {
	return filepath.Join(indexDir(t.dir), must(os.ReadDir(indexDir(t.dir)))[0].Name())
}

func (t *tree) memoryPerFile() int64 { return (t.memory("VmHWM") - t.idle) / int64(len(t.handles)) }

func (t *tree) grow(total int) {
	c := t.dial()
	defer c.Close()
	for made := len(t.handles); made < total; made += filesPerDir {
		sub := must(c.Mkdir(t.root, fmt.Sprint(made), withMode(0o755)))
		t.handles = append(t.handles, make([]nfsclient.Handle, filesPerDir)...)
		var group errgroup.Group
		group.SetLimit(10)
		for i := made; i < len(t.handles); i++ {
			group.Go(func() (err error) {
				t.handles[i], err = c.Create(sub, fileName(i), anyone, true)
				return err
			})
		}
		check(group.Wait())
	}
}

// restart starts the server, prints a row, and checks every handle.
func (t *tree) restart(after string) {
	dropCaches()
	began := time.Now()
	t.server = startNestfs(t.dir)
	c := t.dial()
	defer c.Close()
	use := func(h nfsclient.Handle) { check(getattrPatiently(c, h)) }
	use(t.handles[len(t.handles)-1])
	first := time.Since(began)
	mounting := timed(func() { must(c.Mount("/0")) })
	var slowest time.Duration
	for range sampled {
		slowest = max(slowest, timed(func() { use(t.handles[rand.IntN(len(t.handles))]) }))
	}
	check(verdict(getattrPatiently(c, unknownFile(t.root)) == unix.ESTALE, nil))
	walked := time.Since(began)

	var group errgroup.Group
	group.SetLimit(16)
	for _, h := range t.handles {
		group.Go(func() error { return getattrPatiently(c, h) })
	}
	check(group.Wait())
	time.Sleep(knownFor / 2) // so that the peak includes storing the index
	fmt.Printf("| %s | %.2f | %.2f | %.2f | %.1f | %d |\n",
		after, first.Seconds(), slowest.Seconds(), mounting.Seconds(), walked.Seconds(), t.memoryPerFile())
}

// replaceOnDisk times the answer for a file that only a walk can prove to be gone.
func (t *tree) replaceOnDisk() {
	c := t.dial()
	defer c.Close()
	check(os.WriteFile(t.dir+"/0/new", nil, 0o644))
	check(os.Rename(t.dir+"/0/new", t.dir+"/0/"+fileName(0)))
	took := timed(func() { check(verdict(getattrPatiently(c, t.handles[0]) == unix.ESTALE, nil)) })
	fmt.Printf("\nA file that was replaced on the disk is found stale in %.2f s\n", took.Seconds())
}

// unknownFile returns a handle in root's export whose file never existed, which only a whole walk can tell.
func unknownFile(root nfsclient.Handle) nfsclient.Handle {
	const inoAt = 17
	return root[:inoAt] + "\x7f" + root[inoAt+1:]
}

func getattrPatiently(c *nfsclient.Client, h nfsclient.Handle) error {
	for {
		if _, err := c.GetAttr(h); err != unix.EAGAIN {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// measureStoring compares the small-file workload with that of a server that cannot store its index.
func measureStoring(dir string) {
	for _, name := range []string{"/with", "/without"} {
		makeOpenDir(dir + name + "/work")
	}
	blocked := indexDir(dir + "/without")
	check(os.Mkdir(filepath.Dir(blocked), 0o700))
	check(os.WriteFile(blocked, nil, 0o600))
	with, without := startNestfs(dir+"/with"), startNestfs(dir+"/without", "standard")
	defer with.kill()
	defer without.kill()
	printColumns("Workload (in flight)", "Storing the index, per second", "Not storing it", "Ratio", cpuColumn)
	// The index is stored every ten seconds, so a shorter round could miss that.
	compare(create.String(), create, max(*period, 10*time.Second), with, without)
}
