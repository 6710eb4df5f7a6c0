//go:build kernel

package kernel

import (
	"bytes"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func TestVersion4PassesWhatVersion3Does(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"4.2", "4.1"}[:scale(1, 2)] {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			t.Run("programs", func(t *testing.T) { testPrograms(t, version) })
			t.Run("kills", func(t *testing.T) { testKills(t, version) })
			t.Run("a large directory", func(t *testing.T) { testALargeDirectory(t, version) })
		})
	}
}

func TestVersion42HasHolesCopiesAndAttributes(t *testing.T) {
	rig.Need(t, "fallocate", "mkfs.xfs", "filefrag")
	rig.Guest{}.Run(t, func(t *testing.T) {
		for _, kind := range []string{"ext4", "xfs"} {
			t.Run(kind, func(t *testing.T) {
				disk, _ := newDisk(t, kind, "320M")
				s := rig.Serve(t, &rig.Server{Dir: disk, Version: "4.2", Args: []string{"--size=16Mi"}})
				mnt := s.Mount(t, "/")
				usedMiB := func() string { return sh(t, mnt, "echo $(( $(df -B1 --output=used . | tail -1) >> 20 ))") }

				sh(t, mnt, "fallocate -l 6M f")
				must.Equal(t, "MiB used by fallocate", usedMiB(), "6")
				rig.Refused(t, "No space left")(combined(shell(mnt, "fallocate -l 11M g")))
				sh(t, mnt, "head -c 6M /dev/urandom | dd of=f bs=1M conv=notrunc,fsync; fallocate -p -o 1M -l 4M f")
				must.Equal(t, "MiB used after a hole is made", usedMiB(), "2")

				sh(t, mnt, "cp --reflink=auto f copy; cmp f copy")
				must.Equal(t, "MiB used with a copy, which has the hole too", usedMiB(), "4")
				must.Equal(t, "the copy shares blocks", strings.Contains(sh(t, disk, "filefrag -v copy"), "shared"),
					kind == "xfs")
				sh(t, mnt, "head -c 1M /dev/urandom >dense; cp --reflink=auto dense dense2; cmp dense dense2")
				operation := map[string]string{"ext4": "copy", "xfs": "clone"}[kind]
				sh(t, "/", fmt.Sprintf(`busybox wget -qO- http://127.0.0.1:%d/metrics |
					grep '"%s",program="nfs4",status="ok"} [1-9]'`, s.HTTPPort, operation))

				value := bytes.Repeat([]byte("v"), 800) // ext4 with blocks of 1 KiB holds no more
				must.OK(t, unix.Setxattr(mnt+"/f", "user.note", value, 0))
				for _, dir := range []string{s.Mount(t, "/", "nosharecache"), disk} {
					got := make([]byte, 4096)
					size := must.Get(unix.Getxattr(dir+"/f", "user.note", got))(t)
					must.Equal(t, "the attribute in "+dir, string(got[:size]), string(value))
				}
			})
		}
	})
}

func combined(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// holder takes a lock on the volume's file f, and appends a line under it whenever it is told.
// Its files say that it has the lock, and what became of each line.
const holder = `exec 3>>files/f; flock 3; touch locked
	while :; do
		until rm write 2>/dev/null; do test ! -e unlock || exit 0; sleep 0.1; done
		if echo line >&3 && sync /dev/fd/3; then touch written; else touch refused; fi
	done`

func (n *nestedNode) writesUnderItsLock(outcome string) {
	n.t.Helper()
	n.run("rm -f written refused; touch write")
	n.awaitFile(outcome)
}

func (n *nestedNode) isKeptOut() {
	n.t.Helper()
	must.Equal(n.t, "another's lock", n.run("exec 3>>files/f; flock -n 3 || echo busy"), "busy")
}

// Each node is a client of its own, as it has its own network and host name. Only old has a statd.
func TestVersion4LocksNeedNoAgent(t *testing.T) {
	hostOfNodes.Run(t, func(t *testing.T) {
		server, a, b := newNode(t), newNode(t), newNode(t)
		server.startServer("--nfs4-lease=10s")
		a.version, b.version = "4.2", "4.1"
		a.mountVolume(server)
		b.mountVolume(server)
		a.pod(holder)
		a.awaitFile("locked")
		b.isKeptOut()

		t.Log("a lock outlives its server")
		server.killNestfs()
		server.startServer("--nfs4-lease=10s")
		b.isKeptOut()
		a.writesUnderItsLock("written")
		b.isKeptOut()

		t.Log("a waiter is told, where by itself it would ask again only after 30 s")
		b.pod(holder)
		time.Sleep(3 * time.Second)
		a.run("rm locked; touch unlock")
		rig.Eventually(t, 20*time.Second, func() error { return b.command("test -e locked").Run() })

		t.Log("a silent node's lock goes to one that wants it, and the node cannot write under it")
		sh(t, "/", "ip link set "+b.name+" nomaster")
		a.isKeptOut()
		a.run("rm unlock")
		a.pod(holder)
		a.awaitFile("locked")
		sh(t, "/", "ip link set "+b.name+" master nodes")
		b.writesUnderItsLock("refused")
		b.run("echo other files work >files/g; sync files/g")
		must.Equal(t, "the file", server.run("cat data/f"), "line")

		t.Log("versions 3 and 4 keep each other out")
		old := newNode(t)
		old.startAgent("")
		old.mountVolume(server)
		old.isKeptOut()
		a.run("touch unlock")
		old.pod(holder)
		old.awaitFile("locked")
		a.isKeptOut()
	})
}

func TestVersion42LetsDiscardShrinkABlockImage(t *testing.T) {
	skipIfShort(t)
	rig.Need(t, "fstrim")
	hostOfNodes.Run(t, func(t *testing.T) {
		for flags, shrinks := range map[string]bool{"--nfs4=true": true, "--nfs4=false": false} {
			server, client := newNode(t), newNode(t)
			server.startServer(flags)
			client.version = "4.2"
			client.startAgent("")
			client.mapDevice(server)
			usedMiB := func() int { return must.Get(strconv.Atoi(server.run("du -m data/*.img | cut -f1")))(t) }
			client.run("mkfs.ext4 -q disk; mount -t ext4 disk /mnt; head -c 8M /dev/urandom >/mnt/f; sync -f /mnt")
			full := usedMiB()
			client.run("rm /mnt/f; sync -f /mnt; fstrim /mnt || true; umount /mnt")
			t.Logf("with %s, fstrim took the image from %d MiB to %d", flags, full, usedMiB())
			must.Equal(t, "it has shrunk by most of the file", full-usedMiB() >= 6, shrinks)
		}
	})
}
