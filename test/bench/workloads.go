//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

var errWrong = errors.New("the server gave a wrong answer")

// A workload is one step, repeated by several workers.
type workload struct {
	name     string
	inFlight int
	// spread gives each worker its own connection.
	spread bool
	// locks says that its connection is for locks, which in version 3 may have a port of their own.
	locks   bool
	prepare preparer
}

// A preparer returns a worker's step.
type preparer func(s *server, c *nfsclient.Client, worker int) func() error

// steps returns the steps of all workers, on one connection.
func (w workload) steps(s *server, c *nfsclient.Client) (steps []func() error) {
	for worker := range w.inFlight {
		steps = append(steps, w.prepare(s, c, worker))
	}
	return steps
}

func (w workload) String() string { return fmt.Sprintf("%s (%d)", w.name, w.inFlight) }

var (
	getattr = workload{name: "GETATTR", inFlight: 1, prepare: prepareGetattr}
	write   = workload{name: "1 MiB WRITE, COMMIT every 8", inFlight: 4, prepare: prepareWrite}
	create  = workload{name: "create, stable 4 KiB write, remove", inFlight: 8, prepare: prepareCreateIn("work")}
	// locking is left out of the mean: Ganesha keeps its locks only in memory.
	locking   = workload{name: "lock, unlock", inFlight: 8, locks: true, prepare: prepareLock}
	workloads = []workload{
		getattr, lookup(5000),
		{name: "random 4 KiB READ", inFlight: 16, prepare: prepareRead(4 << 10)},
		{name: "1 MiB READ", inFlight: 4, prepare: prepareRead(1 << 20)},
		write, create, list(5000),
	}
)

// measure returns steps per second, and the server's microseconds of CPU for each.
func (w workload) measure(s *server, period time.Duration) (rate, cpu float64) {
	addr := s.addr
	if w.locks && !s.version4 {
		addr = s.lockAddr
	}
	shared := s.dialAt(addr)
	defer shared.Close()
	var steps []func() error
	for worker := range w.inFlight {
		c := shared
		if w.spread {
			c = s.dial()
			defer c.Close()
		}
		steps = append(steps, w.prepare(s, c, worker))
	}
	return s.run(steps, period)
}

// run repeats each step in a goroutine of its own.
func (s *server) run(steps []func() error, period time.Duration) (rate, cpu float64) {
	var done atomic.Int64
	var over atomic.Bool
	var group errgroup.Group
	began, used := time.Now(), s.cpu()
	time.AfterFunc(period, func() { over.Store(true) })
	for _, step := range steps {
		group.Go(func() (err error) {
			for ; err == nil && !over.Load(); done.Add(1) {
				err = step()
			}
			return err
		})
	}
	check(group.Wait())
	n := float64(done.Load())
	return n / time.Since(began).Seconds(), float64((s.cpu() - used).Microseconds()) / n
}

func verdict(right bool, err error) error {
	if err == nil && !right {
		return errWrong
	}
	return err
}

func prepareGetattr(s *server, c *nfsclient.Client, _ int) func() error {
	h := s.find(c, "data")
	return func() error {
		attr, err := c.GetAttr(h)
		return verdict(attr.Filesize == uint64(len(content)), err)
	}
}

func lookup(files int) workload {
	names := make([]string, files)
	for i := range names {
		names[i] = fileName(i)
	}
	prepare := func(s *server, c *nfsclient.Client, _ int) func() error {
		dir := s.find(c, fmt.Sprint(files))
		return func() error {
			_, attr, err := c.Lookup(dir, names[rand.IntN(files)])
			return verdict(attr.FileMode == 0o644, err)
		}
	}
	return workload{name: fmt.Sprint("LOOKUP among ", files), inFlight: 16, prepare: prepare}
}

func prepareRead(size int) preparer {
	return func(s *server, c *nfsclient.Client, _ int) func() error {
		h, buf := s.find(c, "data"), make([]byte, size)
		return func() error {
			offset := rand.IntN(len(content)/size) * size
			n, err := c.Read(h, buf, uint64(offset))
			return verdict(bytes.Equal(buf[:n], content[offset:offset+size]), err)
		}
	}
}

func withMode(mode uint32) nfsclient.Settings { return nfsclient.Settings{Mode: &mode} }

var anyone = withMode(0o644)

// prepareWrite goes round a file of its own.
func prepareWrite(s *server, c *nfsclient.Client, worker int) func() error {
	h, n := must(c.Create(s.find(c, "work"), fmt.Sprint("large", worker), anyone, false)), 0
	return func() error {
		offset := n << 20 % len(content)
		written, err := c.Write(h, content[offset:offset+1<<20], uint64(offset), false)
		n++
		if n%8 != 0 || err != nil {
			return err
		}
		committed, err := c.Commit(h)
		return verdict(committed == written, err)
	}
}

func prepareCreateIn(dirName string) preparer {
	return func(s *server, c *nfsclient.Client, worker int) func() error {
		dir, name := s.find(c, dirName), fmt.Sprint("small", worker)
		return func() error {
			h, err := c.Create(dir, name, anyone, true)
			if err == nil {
				_, err = c.Write(h, content[:4096], 0, true)
			}
			return errors.Join(err, c.Remove(dir, name))
		}
	}
}

// prepareLock locks a file of its own.
func prepareLock(s *server, c *nfsclient.Client, worker int) func() error {
	files := s.dial()
	defer files.Close()
	h := must(files.Create(s.find(files, "work"), fmt.Sprint("locked", worker), anyone, false))
	l := nfsclient.Lock{Client: "localhost", Owner: uint32(worker), Exclusive: true}
	return func() error { return errors.Join(c.Lock(h, l, false), c.Unlock(h, l)) }
}

// list reads a whole directory, in the 32 KiB replies that Linux starts with.
func list(files int) workload {
	prepare := func(s *server, c *nfsclient.Client, _ int) func() error {
		dir := s.find(c, fmt.Sprint(files))
		var page []nfsclient.Entry
		return func() (err error) {
			found := 0
			for cookie, eof := uint64(0), false; !eof && err == nil; {
				page, eof, err = c.ReadDir(dir, cookie, 32<<10, page[:0])
				for _, e := range page {
					cookie = e.Cookie
					if e.Attr.FileMode == 0o644 && e.Handle != "" {
						found++
					}
				}
			}
			return verdict(found == files, err)
		}
	}
	return workload{name: fmt.Sprint("READDIRPLUS of ", files), inFlight: 1, prepare: prepare}
}
