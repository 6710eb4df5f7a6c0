//go:build linux

package fuse

import (
	"os"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/internal/workload"
	"github.com/nestfs/nestfs/test/must"
)

func TestPOSIX(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		mnt := serve(t).mount()
		for name := range posixtest.All {
			t.Run(name, func(t *testing.T) { workload.POSIX(t, name, workload.Fresh(t, mnt.Dir)) })
		}
		must.OK(t, mnt.Stop())
	})
}

func TestPrograms(t *testing.T) {
	inContainer(t, func(t *testing.T) {
		s := serve(t)
		mnt := s.mount()
		workload.Programs(t, s.Server, mnt.Dir)
		t.Run("random changes", func(t *testing.T) { workload.RandomChanges(t, mnt.Dir, s.mount().Dir) })
		t.Run("a program runs from the mount", func(t *testing.T) {
			must.Equal(t, "its output", rig.Sh(t, mnt.Dir, "cp /bin/echo .; ./echo hello"), "hello")
		})
		t.Run("any bytes make a name", func(t *testing.T) {
			const odd = "\xff \n\x1b[31m-"
			dir := workload.Fresh(t, mnt.Dir)
			write(t, dir+"/"+odd, "text")
			must.Equal(t, "the listing", names(t, dir), odd)
			must.OK(t, os.Remove(dir+"/"+odd))
		})
		must.OK(t, mnt.Stop())
	})
}
