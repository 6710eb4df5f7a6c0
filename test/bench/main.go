//go:build linux

// Command bench measures nestfs against NFS-Ganesha, with one client that checks
// what it reads. It needs root and a network namespace: run it with make bench.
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
		"workloads,journal,version4,extras,scale,storing,listings,neighbours,copies,cp,cptrees", "what to measure")
	only   = flag.String("only", "", "only the workloads whose name has this")
	others = flag.String("others", "", "other nestfs binaries, such as an earlier release, to set beside the workloads")
	chart  = flag.String("chart", "", "write the workloads' ratios to this SVG file")
	files  = flag.Int("files", 1_000_000, "the size of the trees for scale, listings, neighbours and copies")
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
		{"cp", measureLargeCopies}, {"cptrees", measureTreeCopies},
	} {
		if wanted(part.name) {
			part.measure(dir + "/" + part.name)
			check(os.RemoveAll(dir + "/" + part.name))
		}
	}
}
