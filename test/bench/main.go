//go:build linux

// Command bench measures nestfs against NFS-Ganesha, with one client that checks
// what it reads. It needs root and a network namespace: run it with make bench.
//
// # Method
//
// The servers are measured in turn. Calls come from uid 1000 over one connection.
// nestfs has its defaults, with permissions, a size limit and metrics on. A figure is a
// median, with half the range of its rounds. In version 4.1 the client reads and writes
// under the anonymous state id, and opens and closes a new file in one call.
//
// Ganesha syncs less than the protocol asks. For a small file it waits for the disk once,
// and nestfs three times. For a lock and its unlock it does not wait, and nestfs waits twice.
//
// # Parts
//
//	workloads   the main table; -chart docs/performance.svg draws it
//	journal     the same on ext4 with a journal, on a loop device with direct I/O
//	version4    the same in NFSv4.1
//	extras      many connections, a large directory, tail latency, and the time to start
//	scale       memory for each file, and restarts with and without the stored index
//	storing     what storing the index costs
//	listings    large directories that are listed together
//	neighbours  calls to one volume while another is busy
//	copies      instant copies, beside a writer
//	cp          nestfs cp of one large file, beside nfs-cp, which does not sync a local file
//	cptrees     nestfs cp of many small files
//	sync        nestfs sync of a hundredth and a tenth of -files, of which two have changed
//	mount       real programs through nestfs mount, beside sshfs and the local disk
//	mountmemory the memory of nestfs mount, under much data and many files
package main

import (
	"flag"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var (
	rounds = flag.Int("rounds", 5, "measurements of each server, taken in turn")
	period = flag.Duration("time", time.Second, "the length of a measurement")
	parts  = flag.String("parts",
		"workloads,journal,version4,extras,scale,storing,listings,neighbours,copies,cp,cptrees,sync,mount,mountmemory",
		"what to measure")
	only   = flag.String("only", "", "only the workloads whose name has this; for mount, any of these, with commas")
	others = flag.String("others", "", "other nestfs binaries, such as an earlier release, to set beside the workloads")
	chart  = flag.String("chart", "", "write the workloads' ratios to this SVG file")
	files  = flag.Int("files", 1_000_000, "the trees' size for scale, listings, neighbours, copies and mountmemory")
	cold   = flag.Bool("cold", true, "drop the whole machine's caches before a start that is timed")
	pair   = flag.String("serve-pair", "", "only serve this directory, as the part neighbours has a child do")
)

// check ends the run by way of the deferred calls, which stop the servers.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	flag.Parse()
	defer func() {
		if cause := recover(); cause != nil {
			log.Fatal(cause)
		}
	}()
	if *pair != "" {
		servePair(*pair)
	}
	unix.Umask(0)
	dir := must(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(dir)
	check(os.Chmod(dir, 0o755))
	wanted := func(part string) bool { return slices.Contains(strings.Split(*parts, ","), part) }
	for _, part := range []struct {
		name    string
		measure func(dir string)
	}{
		{"workloads", measureWorkloads}, {"journal", measureOnJournal}, {"version4", measureVersion4},
		{"extras", measureExtras}, {"scale", measureScale}, {"storing", measureStoring},
		{"listings", measureListings}, {"neighbours", measureNeighbours}, {"copies", measureCopies},
		{"cp", measureLargeCopies}, {"cptrees", measureTreeCopies}, {"sync", measureSyncs},
		{"mount", measureMount}, {"mountmemory", measureMountMemory},
	} {
		if wanted(part.name) {
			part.measure(dir + "/" + part.name)
			check(os.RemoveAll(dir + "/" + part.name))
		}
	}
}
