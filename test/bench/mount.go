//go:build linux

package main

import (
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var (
	placeNames = flag.String("places", "local,sshfs,nestfs,none", "where the part mount runs its programs")
	sourceTree = flag.String("tree", "", "the source tree for the part mount (default: Go's own)")
	pause      = flag.Duration("pause", 1100*time.Millisecond, "the time since the last git status in the part mount")
	commits    = flag.Int("commits", 500, "SQLite's commits in the part mount")
	largeMiB   = flag.Int("mib", 1024, "the size of the large file in the parts mount and mountmemory")
	passMiB    = flag.Int("pass", 10<<10, "MiB that pass through the mount in the part mountmemory")
	settle     = flag.Duration("settle", time.Minute, "how long the part mountmemory watches after a listing")
)

// A program is a script that is timed. Its preparation is not, and runs in the place too.
type program struct {
	name, prepare, script string
	// prints is what the script must print.
	prints string
}

func writeLarge(name string) string {
	return fmt.Sprintf("dd if=/dev/zero of=%s bs=1M count=%d conv=fsync status=none", name, *largeMiB)
}

// readLarge prints how many MiB it has read.
func readLarge(name string) string {
	return "dd if=" + name + " of=/dev/null bs=1M 2>&1 | awk '/copied/ { print $1 / 1048576 }'"
}

// uncache drops a file from a mount's cache. It stays in the cache of the disk behind it, as it does for "local".
func uncache(name string) string {
	return "test $PWD = $DISK || dd if=" + name + " iflag=nocache count=0 status=none"
}

func programs(archive string) []program {
	const git = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 "
	unpack := "tar -xf " + archive + " --no-same-owner --one-top-level="
	return []program{
		{name: "unpack a source tree", prepare: "rm -rf tree", script: unpack + "tree"},
		{name: "remove the tree", prepare: "test -d tree || " + unpack + "tree", script: "rm -r tree"},
		// The pause is a user's between two commands. By default it outlasts the cache of nestfs, but not sshfs's 20 s.
		{name: "`git status`", script: "git -C repo status --porcelain",
			prepare: `test -d repo || (cd "$DISK"; ` + unpack + "repo; cd repo; git init -q; git add .; " +
				git + "commit -qm all); sleep 1.1; git -C repo status --porcelain; sleep " +
				fmt.Sprint(pause.Seconds())},
		{name: fmt.Sprint(*commits, " SQLite commits"), prints: fmt.Sprint(*commits),
			prepare: "rm -f db; sqlite3 db 'create table t(x)'",
			script: fmt.Sprintf(`(printf 'insert into t values(randomblob(100));%%.0s\n' {1..%d}
				echo 'select count(*) from t;') | sqlite3 -bail db`, *commits)},
		{name: fmt.Sprintf("write %d MiB, with `fsync`", *largeMiB),
			prepare: "rm -f large", script: writeLarge("large")},
		{name: fmt.Sprintf("read %d MiB", *largeMiB), prints: fmt.Sprint(*largeMiB), script: readLarge("large"),
			prepare: "test -e large || " + writeLarge("large") + "; " + uncache("large")},
	}
}

// A result is the milliseconds that a program took in one place, and those of CPU that nestfs used for it.
type result struct{ wall, client, server series }

func (r *result) add(p program, at place) {
	at.sh(p.prepare)
	unix.Sync() // so that none pays for what another left unsynced
	used := func() (client, server time.Duration) {
		if at.client == nil {
			return 0, 0
		}
		return at.client.cpu(), at.server.cpu()
	}
	clientBefore, serverBefore := used()
	took := timed(func() {
		if out := at.sh(p.script); out != p.prints {
			check(fmt.Errorf("in %s, %s printed %q", at.dir, p.script, out))
		}
	})
	client, server := used()
	r.wall = append(r.wall, took.Seconds()*1000)
	r.client = append(r.client, (client-clientBefore).Seconds()*1000)
	r.server = append(r.server, (server-serverBefore).Seconds()*1000)
}

// measureMount runs each program in each place, once a round.
func measureMount(dir string) {
	names := strings.Split(*placeNames, ",")
	var places []place
	for _, name := range names {
		places = append(places, startPlace(name, dir+"/"+name))
		defer places[len(places)-1].stop()
	}
	tree := *sourceTree
	if tree == "" {
		tree = strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output()))) + "/src"
	}
	count := sh(tree, "tar -chf "+dir+"/tree.tar --mode=u+w .; find . -type f | wc -l")
	chosen := slices.DeleteFunc(programs(dir+"/tree.tar"), func(p program) bool {
		inName := func(part string) bool { return strings.Contains(p.name, part) }
		return !slices.ContainsFunc(strings.Split(*only, ","), inName)
	})
	results := make([]map[string]*result, len(chosen))
	for i := range results {
		results[i] = map[string]*result{}
		for _, name := range names {
			results[i][name] = &result{}
		}
	}
	for round := range *rounds {
		for i, p := range chosen {
			for turn := range places {
				at := (round + turn) % len(places)
				results[i][names[at]].add(p, places[at])
			}
		}
	}
	fmt.Printf("\nThe tree has %s files. Where a ratio is above 1, nestfs is the faster.\n", count)
	printMountTable(names, chosen, results)
}

func printMountTable(names []string, chosen []program, results []map[string]*result) {
	among := func(wanted ...string) []string {
		return slices.DeleteFunc(wanted, func(name string) bool { return !slices.Contains(names, name) })
	}
	ours, others := among("nestfs", "none"), among("sshfs", "local")
	columns := append([]string{"Milliseconds"}, names...)
	for _, name := range ours {
		for _, other := range others {
			columns = append(columns, other+" / "+name)
		}
		columns = append(columns, "CPU of mount + server, "+name)
	}
	printColumns(columns...)
	for i, p := range chosen {
		r := results[i]
		fmt.Printf("| %s |", p.name)
		for _, name := range names {
			fmt.Printf(" %v |", r[name].wall)
		}
		for _, name := range ours {
			for _, other := range others {
				fmt.Printf(" %.2f |", r[other].wall.median()/r[name].wall.median())
			}
			fmt.Printf(" %.0f + %.0f |", r[name].client.median(), r[name].server.median())
		}
		fmt.Println()
	}
}

func measureMountMemory(dir string) {
	printColumns("Memory of `nestfs mount`, MiB", "Before", "Peak", "At the end", fmt.Sprint(*settle, " later"))
	if *passMiB > 0 {
		watchMount(fmt.Sprint(*passMiB, " MiB written and read"), dir+"/data", func(at place) {
			for passed := 0; passed < *passMiB; passed += 2 * *largeMiB {
				out := at.sh(writeLarge("large") + "; " + uncache("large") + "; " + readLarge("large"))
				check(verdict(out == fmt.Sprint(*largeMiB), nil))
			}
		})
	}
	if *files > 0 {
		makeFiles(dir+"/listing/disk/many", *files)
		watchMount(fmt.Sprint("`ls -l` of ", *files, " files"), dir+"/listing", func(at place) {
			check(verdict(at.sh("ls -lUn many | grep -c '^-'") == fmt.Sprint(*files), nil))
		})
	}
}

// watchMount prints a row for a new mount's memory. Nothing makes the kernel forget the files that it has seen.
func watchMount(name, dir string, use func(at place)) {
	at := startPlace("nestfs", dir)
	defer at.stop()
	mib := func(field string) int64 { return at.client.memory(field) >> 20 }
	before := mib("VmRSS")
	use(at)
	after := mib("VmRSS")
	time.Sleep(*settle)
	fmt.Printf("| %s | %d | %d | %d | %d |\n", name, before, mib("VmHWM"), after, mib("VmRSS"))
}
