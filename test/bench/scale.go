//go:build linux

package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// measureScale weighs and times the index: once as a restart builds it, and
// once as a client's copying does.
func measureScale(dir string) {
	check(os.Mkdir(dir, 0o777))
	check(os.Chmod(dir, 0o777))
	s := startNestfs(dir, "standard")
	defer func() { s.stop() }()
	time.Sleep(time.Second)
	idle := s.memory("VmRSS")
	fmt.Printf("\nIdle: %.1f MiB\n", float64(idle)/(1<<20))
	fmt.Println("\n| Files | Made through NFS: peak memory | After a restart: peak memory | Bytes a file | First old handle | µs a file |\n|--:|--:|--:|--:|--:|--:|")
	made := 0
	for _, total := range []int{100_000, 1_000_000} {
		c := s.dial()
		for ; made < total; made += 1000 {
			sub := must(c.Mkdir(s.root, fmt.Sprint(made), withMode(0o755)))
			var group errgroup.Group
			for worker := range 10 {
				group.Go(func() (err error) {
					for i := worker; i < 1000 && err == nil; i += 10 {
						_, err = c.Create(sub, fileName(made+i), anyone, true)
					}
					return err
				})
			}
			check(group.Wait())
		}
		old, copying := s.find(c, "0"), s.memory("VmHWM")
		c.Close()
		unix.Sync()

		s.restart("standard")
		c = s.dial()
		began := time.Now()
		for _, err := c.GetAttr(old); err != nil; _, err = c.GetAttr(old) {
			if err != unix.EAGAIN {
				check(err)
			}
		}
		took, peak := time.Since(began), s.memory("VmHWM")
		c.Close()
		fmt.Printf("| %d | %d MiB | %d MiB | %d | %.2f s | %.1f |\n", total, copying>>20, peak>>20, (peak-idle)/int64(total), took.Seconds(), took.Seconds()*1e6/float64(total))
	}
}
