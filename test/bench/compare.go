//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const cpuColumn = "Server CPU, µs each"

// A contender returns steps per second, and microseconds of CPU for each.
type contender func() (rate, cpu float64)

func (w workload) on(s *server, period time.Duration) contender {
	return func() (rate, cpu float64) { return w.measure(s, period) }
}

// inTurn measures each contender once a round.
func inTurn(contenders ...contender) (rates, cpus []series) {
	rates, cpus = make([]series, len(contenders)), make([]series, len(contenders))
	for round := range *rounds + 1 {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			unix.Sync() // so that none pays for what another left unsynced
			rate, cpu := contenders[i]()
			if round > 0 { // the first warms up
				rates[i], cpus[i] = append(rates[i], rate), append(cpus[i], cpu)
			}
		}
	}
	return rates, cpus
}

func printHeader() {
	printColumns("Workload (in flight)", "nestfs, per second", "Ganesha, per second", "Ratio", cpuColumn)
}

// compare prints one row for two servers.
func compare(name string, w workload, period time.Duration, ours, peer *server) {
	rate, cpu := inTurn(w.on(ours, period), w.on(peer, period))
	fmt.Printf("| %s | %v | %v | %.2f | %.1f / %.1f |\n", name, rate[0], rate[1],
		rate[0].median()/rate[1].median(), cpu[0].median(), cpu[1].median())
}

// A field is the servers of the main table: Ganesha, nestfs by default, and then its variants.
type field struct {
	servers  []*server
	variants []string
}

func startField(dir string) field {
	check(os.Setenv("GANESHA_LOCKS", "true"))
	defer os.Unsetenv("GANESHA_LOCKS")
	f := field{variants: []string{"`none`"}, servers: []*server{
		startGanesha(populate(dir + "/ganesha")),
		startNestfs(populate(dir + "/nestfs")),
		startNestfs(populate(dir+"/none"), "--durability=none"),
	}}
	for i, binary := range strings.FieldsFunc(*others, func(r rune) bool { return r == ',' }) {
		f.servers = append(f.servers, startBinary(binary, populate(fmt.Sprint(dir, "/other", i))))
		f.variants = append(f.variants, filepath.Base(binary))
	}
	return f
}

func (f field) stop() {
	for _, s := range f.servers {
		s.kill()
	}
}

func measureWorkloads(dir string) {
	f := startField(dir)
	defer f.stop()
	bars := f.printTable()
	fmt.Printf("\nPeak memory: nestfs %d MiB, Ganesha %d MiB\n",
		f.servers[1].memory("VmHWM")>>20, f.servers[0].memory("VmHWM")>>20)
	compareWithLocal(f.servers[1], dir+"/local", false)
	if *chart != "" {
		check(os.WriteFile(*chart, drawChart(bars), 0o644))
	}
}

func measureVersion4(dir string) {
	f := startField(dir)
	defer f.stop()
	for i, s := range f.servers {
		f.servers[i] = s.inVersion4()
	}
	f.printTable()
}

// measureOnJournal makes its disk from a file. Direct I/O keeps the data from being cached twice.
func measureOnJournal(dir string) {
	const makeDisk = `fallocate -l 4G "$0.img"
		mkfs.ext4 -q -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 "$0.img"
		device=$(losetup -f --show --direct-io=on "$0.img"); mount "$device" "$0"; losetup -d "$device"; chmod 755 "$0"`
	disk := makeOpenDir(dir + "/disk")
	check(exec.Command("sh", "-ec", makeDisk, disk).Run())
	defer func() { check(unix.Unmount(disk, unix.MNT_DETACH)) }()
	f := startField(disk)
	defer f.stop()
	f.printTable()
	compareWithLocal(f.servers[1], disk+"/local", true)
}

// printTable returns the default's ratios.
func (f field) printTable() (bars []bar) {
	columns := []string{"Workload (in flight)", "nestfs, per second", "Ganesha, per second", "Ratio", cpuColumn}
	for _, name := range f.variants {
		columns = append(columns, "Ratio with "+name)
	}
	printColumns(columns...)
	logSums := make([]float64, 1+len(f.variants))
	for _, w := range workloads {
		if !strings.Contains(w.name, *only) {
			continue
		}
		ratios := f.printRow(w)
		bars = append(bars, bar{w.String(), ratios[0]})
		for i, ratio := range ratios {
			logSums[i] += math.Log(ratio)
		}
	}
	if len(bars) > 0 {
		mean := func(logSum float64) float64 { return math.Exp(logSum / float64(len(bars))) }
		fmt.Printf("| Geometric mean of those | | | %.2f | |", mean(logSums[0]))
		for _, sum := range logSums[1:] {
			fmt.Printf(" %.2f |", mean(sum))
		}
		fmt.Println()
		bars = append(bars, bar{"Geometric mean of those", mean(logSums[0])})
	}
	if strings.Contains(locking.name, *only) {
		bars = append(bars, bar{locking.String(), f.printRow(locking)[0]})
	}
	return bars
}

// printRow returns the ratio to Ganesha of each of the other servers.
func (f field) printRow(w workload) (ratios []float64) {
	var contenders []contender
	for _, s := range f.servers {
		contenders = append(contenders, w.on(s, *period))
	}
	rate, cpu := inTurn(contenders...)
	for _, r := range rate[1:] {
		ratios = append(ratios, r.median()/rate[0].median())
	}
	fmt.Printf("| %v | %v | %v | %.2f | %.1f / %.1f |",
		w, rate[1], rate[0], ratios[0], cpu[1].median(), cpu[0].median())
	for _, ratio := range ratios[1:] {
		fmt.Printf(" %.2f |", ratio)
	}
	fmt.Println()
	return ratios
}
