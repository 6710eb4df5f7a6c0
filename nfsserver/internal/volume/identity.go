//go:build linux

package volume

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/volume/inode"
)

const nobody = 65534

// identity is what the kernel knows this process as.
type identity struct {
	Cred
	umask uint32
	// privileged says that it can give files away and act on anyone's.
	privileged bool
	mayMknod   bool
}

func readIdentity() (identity, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return identity{}, err
	}
	field := func(name string, base int) uint64 {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
		text, _, _ := strings.Cut(rest, "\n")
		n, _ := strconv.ParseUint(text, base, 64) // a missing field counts as 0
		return n
	}
	const needed = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID
	capabilities := field("CapEff", 16)
	self := identity{
		Cred:       Cred{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())},
		umask:      uint32(field("Umask", 8)),
		privileged: capabilities&needed == needed,
		mayMknod:   capabilities&(1<<unix.CAP_MKNOD) != 0,
	}
	groups, err := os.Getgroups()
	for _, g := range groups {
		self.Groups = append(self.Groups, uint32(g))
	}
	return self, err
}

// callerFor returns who a call counts as being from.
func (id *identity) callerFor(c Cred, squash bool) caller {
	if !id.privileged {
		return caller{Cred: id.Cred}
	}
	// To chown, -1 means "unchanged", which would leave a new file to root.
	mapped := func(n uint32) uint32 {
		if n == ^uint32(0) || n == 0 && squash {
			return nobody
		}
		return n
	}
	c.UID, c.GID = mapped(c.UID), mapped(c.GID)
	if squash && slices.Contains(c.Groups, 0) {
		c.Groups = slices.DeleteFunc(slices.Clone(c.Groups), func(g uint32) bool { return g == 0 })
	}
	return caller{c, c.UID == 0}
}

// ShownOwner returns the owner to report of a file. Without privilege every caller
// acts as this process's user, and is shown as the owner of that user's files.
// Linux's version 3 client would otherwise refuse to set their ACLs, as cp -p does.
func (c Call) ShownOwner(a *inode.Attr) (uid, gid uint32) {
	self := &c.volume.pool.self
	if self.privileged || a.UID != self.UID || c.claimed.uid == 0 || c.claimed.uid == self.UID {
		return a.UID, a.GID
	}
	return c.claimed.uid, c.claimed.gid
}

// Umask returns the process's umask, which Create leaves to its caller.
func (v *Volume) Umask() uint32 { return v.pool.self.umask }
