//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

func measureExtras(dir string) {
	ours := startNestfs(populate(dir + "/nestfs"))
	defer func() { ours.kill() }()
	peer := startGanesha(populate(dir + "/ganesha"))
	defer func() { peer.kill() }()
	printHeader()
	many := getattr
	many.inFlight, many.spread = 64, true
	compare("GETATTR on 64 connections", many, *period, ours, peer)
	makeFiles(ours.dir+"/50000", 50_000)
	makeFiles(peer.dir+"/50000", 50_000)
	unix.Sync()
	for _, w := range []workload{lookup(50_000), list(50_000)} {
		compare(w.String(), w, *period, ours, peer)
	}

	printColumns("Milliseconds", "nestfs", "Ganesha", "Ratio")
	for _, row := range []struct {
		name string
		take func(*server) time.Duration
	}{
		{"GETATTR beside a heavy writer, 99th percentile", tailLatency},
		{"`nfs-cp` of 64 MiB to the server", func(s *server) time.Duration { return copyWithLibnfs(s, true) }},
		{"`nfs-cp` of 64 MiB from the server", func(s *server) time.Duration { return copyWithLibnfs(s, false) }},
		{"From start to first answer", func(s *server) time.Duration {
			s.kill()
			if s == ours {
				*s = *startNestfs(s.dir)
				return s.startup
			}
			*s = *startGanesha(s.dir)
			return s.startup - 300*time.Millisecond // the rig's pause for rpcbind
		}},
	} {
		var times [2]series
		for range *rounds {
			for i, s := range []*server{ours, peer} {
				times[i] = append(times[i], row.take(s).Seconds()*1000)
			}
		}
		fmt.Printf("| %s | %v | %v | %.2f |\n", row.name, times[0], times[1], times[1].median()/times[0].median())
	}
}

// tailLatency shares the writer's connection, as a node's pods do.
func tailLatency(s *server) time.Duration {
	var waits series
	beside := workload{inFlight: write.inFlight + 1}
	beside.prepare = func(s *server, c *nfsclient.Client, worker int) func() error {
		if worker < write.inFlight {
			return prepareWrite(s, c, worker)
		}
		step := prepareGetattr(s, c, worker)
		return func() error {
			time.Sleep(time.Millisecond)
			began := time.Now()
			err := step()
			waits = append(waits, float64(time.Since(began)))
			return err
		}
	}
	beside.measure(s, *period)
	return time.Duration(waits.quantile(0.99))
}

func copyWithLibnfs(s *server, upload bool) time.Duration {
	from, to := fmt.Sprintf(s.url, "work/source"), filepath.Join(filepath.Dir(s.dir), "copy")
	result := to
	if upload {
		name := fmt.Sprint("work/copy", time.Now().UnixNano())
		from, to, result = s.dir+"/data", fmt.Sprintf(s.url, name), filepath.Join(s.dir, name)
	} else if err := os.Link(s.dir+"/data", filepath.Join(s.dir, "work", "source")); !os.IsExist(err) {
		check(err)
	}
	defer os.Remove(result)
	began := time.Now()
	if out, err := exec.Command("nfs-cp", from, to).CombinedOutput(); err != nil {
		check(fmt.Errorf("nfs-cp: %w: %s", err, out))
	}
	took := time.Since(began)
	check(verdict(bytes.Equal(must(os.ReadFile(result)), content), nil))
	return took
}
