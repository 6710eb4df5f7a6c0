//go:build linux

package workload

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/must"
)

// RandomChanges changes a file in every way, and compares it with a copy in memory.
// From time to time it closes the file, and goes on through the other of two paths of its directory.
func RandomChanges(t *testing.T, a, b string) {
	m := model{t: t, random: rand.New(rand.NewPCG(1, 2))}
	steps := []func(){m.write, m.write, m.append, m.store, m.truncate, m.punch, m.read, m.read, m.load}
	for turn := range Scale(10, 40) {
		m.path = []string{a, b}[turn%2] + "/random"
		m.file = must.Get(os.OpenFile(m.path, os.O_RDWR|os.O_CREATE, 0o644))(t)
		for range 30 {
			steps[m.random.IntN(len(steps))]()
			must.Equal(t, "the size", must.Get(m.file.Stat())(t).Size(), int64(len(m.want)))
		}
		must.OK(t, m.file.Close())
	}
	m.compare("the whole file", must.Get(os.ReadFile(a+"/random"))(t), 0, len(m.want))
}

type model struct {
	t      *testing.T
	random *rand.Rand
	path   string
	file   *os.File
	want   []byte
}

// span picks a range, which is often small and often ends past the file's end.
func (m *model) span() (from, to int) {
	from = m.random.IntN(2 << 20)
	return from, from + 1 + m.random.IntN(1<<(2+m.random.IntN(20)))
}

// inside is span, for a range in the file. It may be empty.
func (m *model) inside() (from, to int) {
	from, to = m.span()
	size := to - from
	from %= len(m.want) + 1
	return from, min(from+size, len(m.want))
}

func (m *model) resize(size int) {
	m.want = append(m.want, make([]byte, max(0, size-len(m.want)))...)[:size]
}

// fill changes a range of the copy, and returns it.
func (m *model) fill(from, to int) []byte {
	m.resize(max(to, len(m.want)))
	copy(m.want[from:], bytes.Repeat([]byte{byte(1 + m.random.IntN(255))}, to-from))
	return m.want[from:to]
}

func (m *model) compare(what string, got []byte, from, to int) {
	if !bytes.Equal(got, m.want[from:to]) {
		m.t.Fatalf("%s of %s is wrong between %d and %d", what, m.path, from, to)
	}
}

func (m *model) write() {
	from, to := m.span()
	must.Get(m.file.WriteAt(m.fill(from, to), int64(from)))(m.t)
}

func (m *model) append() {
	f := must.Get(os.OpenFile(m.path, os.O_WRONLY|os.O_APPEND, 0))(m.t)
	must.OK(m.t, must.ErrOf(f.Write(m.fill(len(m.want), len(m.want)+1+m.random.IntN(10_000)))), f.Close())
}

func (m *model) truncate() {
	size, _ := m.span()
	m.resize(size)
	must.OK(m.t, m.file.Truncate(int64(size)))
}

func (m *model) punch() {
	from, to := m.inside()
	if from == to {
		return
	}
	const mode = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	if err := unix.Fallocate(int(m.file.Fd()), mode, int64(from), int64(to-from)); err != unix.EOPNOTSUPP { // version 3
		must.OK(m.t, err)
		clear(m.want[from:to])
	}
}

func (m *model) read() {
	from, to := m.inside()
	m.compare("a read", must.Get(io.ReadAll(io.NewSectionReader(m.file, int64(from), int64(to-from))))(m.t), from, to)
}

func (m *model) store() {
	m.inMapping(func(mapping []byte, from, to int) { copy(mapping[from:], m.fill(from, to)) })
}

func (m *model) load() {
	m.inMapping(func(mapping []byte, from, to int) { m.compare("a mapping", mapping[from:to], from, to) })
}

func (m *model) inMapping(use func(mapping []byte, from, to int)) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			m.t.Fatalf("in a mapping of %s: %v", m.path, fault)
		}
	}()
	if from, to := m.inside(); from < to {
		mapping := must.Get(unix.Mmap(int(m.file.Fd()), 0, to, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))(m.t)
		use(mapping, from, to)
		must.OK(m.t, unix.Munmap(mapping))
	}
}
