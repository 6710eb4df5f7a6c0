//go:build kernel

package kernel

import (
	"encoding/binary"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

func TestAGoodClientIsServedAmongAThousandBadOnes(t *testing.T) {
	rig.Guest{}.Run(t, func(t *testing.T) {
		const group = "/sys/fs/cgroup/server"
		sh(t, "/", "mount -t cgroup2 none /sys/fs/cgroup; echo +memory >/sys/fs/cgroup/cgroup.subtree_control; "+
			"mkdir "+group+"; echo 256M >"+group+"/memory.max")
		s := open(t, &rig.Server{Wrap: []string{"sh", "-c", `echo $$ >` + group + `/cgroup.procs && exec "$@"`, "sh"}})
		mnt := s.Mount(t, "/", "nolock")
		mark := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n|1<<31) }
		for i := range 1000 {
			conn := must.Get(net.Dial("tcp", s.Addr()))(t)
			defer conn.Close()
			// Idle; oversized; truncated; announced and stalled; begun and stalled.
			must.OK(t, conn.SetDeadline(time.Now().Add(100*time.Millisecond)))
			_, _ = conn.Write([][]byte{nil, mark(1 << 30), append(mark(100), 1, 2), mark(1 << 20),
				append(mark(1<<20), make([]byte, 64<<10)...)}[i%5])
		}
		sh(t, mnt, "head -c 8M /dev/urandom >/tmp/data; dd if=/tmp/data of=f bs=1M oflag=direct; "+
			"dd if=f bs=1M iflag=direct | cmp - /tmp/data")
		must.Contains(t, sh(t, group, "cat memory.events"), "oom_kill 0")
		t.Logf("the server's peak was %d MiB", must.Get(rig.Memory(s.PID(), "VmHWM"))(t)>>20)
	})
}

func TestWritingThreeTimesTheMemoryOfASharedKernelFinishes(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes")
	}
	const memory = 512
	rig.Guest{MemoryMiB: memory}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{})
		sh(t, s.Mount(t, "/", "nolock"), fmt.Sprint("dd if=/dev/zero of=f bs=1M conv=fsync count=", 3*memory))
		must.Equal(t, "size", sh(t, s.Dir, "stat -c %s f"), fmt.Sprint(3*memory<<20))
	})
}

func TestAnyOpenFileLimitWillDo(t *testing.T) {
	rig.Guest{}.Run(t, func(t *testing.T) {
		sh(t, "/", "echo 1073741816 >/proc/sys/fs/nr_open")
		must.Contains(t, sh(t, "/", "prlimit --nofile=1073741816 "+rig.Binary(t)+" doctor"),
			"makes rpc.statd run out of memory")
		for limit, files := range map[string]int{"1024": scale(300, 1200), "1073741816": 10} {
			wrap := strings.Fields("prlimit --nofile=" + limit + " setpriv --bounding-set=-all")
			s := open(t, &rig.Server{Wrap: wrap})
			for range files { // connections must leave descriptors for files
				defer must.Get(net.Dial("tcp", s.Addr()))(t).Close()
			}
			must.Equal(t, "files", sh(t, s.Mount(t, "/", "nolock"),
				fmt.Sprintf("for i in $(seq %d); do echo >$i; done; cat * | wc -l", files)), fmt.Sprint(files))
			must.Contains(t, s.Output(), "serving every client as this process's own user")
			t.Logf("with a limit of %s, the server's peak was %d MiB", limit,
				must.Get(rig.Memory(s.PID(), "VmHWM"))(t)>>20)
		}
	})
}

func TestAnyUserCanPreserveModesOnAServerWithoutPrivilege(t *testing.T) {
	rig.Guest{}.Run(t, func(t *testing.T) {
		s := open(t, &rig.Server{Wrap: strings.Fields("setpriv --bounding-set=-all")})
		const script = "echo >a; chmod 640 a; touch -d @1000 a; cp -p a b; stat -c '%a %Y %u' b"
		must.Equal(t, "the copy", sh(t, s.Mount(t, "/", "nolock"), script, "1234"), "640 1000 1234")
	})
}
