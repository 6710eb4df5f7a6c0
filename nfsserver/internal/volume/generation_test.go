//go:build linux

package volume

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
	"github.com/nestfs/nestfs/test/must"
)

// Which source a server gets depends on its kernel and its seccomp profile.
func TestEverySourceTellsAFileFromItsSuccessor(t *testing.T) {
	for _, source := range []disk.Source{disk.FromHandle, disk.FromFID, disk.FromBirth, disk.FromMemory} {
		t.Run(string(source), func(t *testing.T) {
			f := &fixture{config: Config{Source: source, Durability: None}}
			if source == disk.FromMemory {
				f.source = source
			}
			if open(t, f).volume.Source() != source {
				t.Skip("this kernel or file system does not offer it")
			}
			seen := map[inode.Ref]bool{}
			for range 300 {
				ref := f.file(inode.Root, "f")
				must.Equal(t, "a Ref that was seen before", seen[ref], false)
				seen[ref] = true
				f.closeFiles()
				must.Get(f.Stat(ref))(t)
				must.Get(f.Remove(inode.Root, "f", false))(t)
				must.Is(t, "the removed file", must.ErrOf(f.Stat(ref)), unix.ESTALE)
			}
		})
	}
}
