//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// A lister reads a directory one reply at a time, again and again.
type lister struct {
	client *nfsclient.Client
	dir    nfsclient.Handle
	cookie uint64
	page   []nfsclient.Entry
}

// next reports whether it has reached the end.
func (l *lister) next() (eof bool, err error) {
	l.page, eof, err = l.client.ReadDir(l.dir, l.cookie, 32<<10, l.page[:0])
	l.cookie = 0
	if !eof && err == nil {
		l.cookie = l.page[len(l.page)-1].Cookie
	}
	return eof, err
}

func (l *lister) step() error {
	_, err := l.next()
	return err
}

// measureListings shows that large listings neither slow each other nor hold up changes.
func measureListings(dir string) {
	inStep := []int{49_000, 51_000, *files / 4}
	first, busy := *files/5, *files/2
	makeOpenDir(dir + "/work")
	for _, n := range inStep {
		makeFiles(fmt.Sprint(dir, "/a", n), n)
		makeFiles(fmt.Sprint(dir, "/b", n), n)
	}
	makeFiles(dir+"/first", first)
	makeFiles(dir+"/busy", busy)
	s := startNestfs(dir)
	defer s.kill()
	c := s.dial()
	defer c.Close()
	_ = getattrPatiently(c, unknownFile(s.root)) // only to wait for the walk

	printColumns("Listings", "Measured")
	for _, n := range inStep {
		a := lister{client: c, dir: s.find(c, fmt.Sprint("a", n))}
		b := lister{client: c, dir: s.find(c, fmt.Sprint("b", n))}
		used := s.cpu()
		for !must(a.next()) {
			check(b.step())
		}
		fmt.Printf("| Two directories of %d names in step: CPU a name | %.1f µs |\n",
			n, float64((s.cpu()-used).Microseconds())/float64(2*n))
	}
	fmt.Printf("| The slowest MKDIR beside a first listing of %d names | %.1f ms |\n",
		first, 1000*slowestMkdir(s, &lister{client: c, dir: s.find(c, "first")}).Seconds())

	creating := create
	creating.prepare = prepareCreateIn("busy")
	_, alone := creating.measure(s, 3**period)
	// The lister is slow, so that nearly all of the CPU is the creator's.
	l := lister{client: c, dir: s.find(c, "busy")}
	check(l.step())
	stop := repeat(100*time.Millisecond, l.step)
	_, listed := creating.measure(s, 3**period)
	stop()
	fmt.Printf("| CPU for a small file among %d: alone; while they are listed | %.0f; %.0f µs |\n",
		busy, alone, listed)
}

func slowestMkdir(s *server, l *lister) (slowest time.Duration) {
	work, made := s.find(l.client, "work"), 0
	stop := repeat(time.Millisecond, func() error {
		made++
		slowest = max(slowest, timed(func() { must(l.client.Mkdir(work, fmt.Sprint(made), anyone)) }))
		return nil
	})
	check(l.step())
	stop()
	return slowest
}

// repeat runs each step again and again, with a pause after it, until stop is called.
func repeat(pause time.Duration, steps ...func() error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group errgroup.Group
	for _, step := range steps {
		group.Go(func() (err error) {
			for err == nil && ctx.Err() == nil {
				err = step()
				select {
				case <-time.After(pause):
				case <-ctx.Done():
				}
			}
			return err
		})
	}
	return func() {
		cancel()
		check(group.Wait())
	}
}
