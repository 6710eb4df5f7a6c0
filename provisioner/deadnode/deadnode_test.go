//go:build linux

package deadnode

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/blockmap"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

// A thread is what /proc shows of one. Its network is a number, or 0 if it is far into its exit.
type thread struct {
	name, state    string
	flags, signals int
	network        int
	mounts         string
}

const (
	isExiting, isKilled = 0x4, 0x100
	// dataMount was made from the network 2.
	dataMount = "30 1 0:50 / /mnt rw - nfs 10.0.0.1:/export/pv rw\n"
	// enginesMount keeps the network 2.
	enginesMount = "31 1 0:4 net:[2] /run/netns/node rw - nsfs nsfs rw\n"
)

func censusOf(t *testing.T, threads ...thread) (c *census, proc string) {
	proc = t.TempDir()
	for i, th := range threads {
		dir := fmt.Sprintf("%s/%d/task/%[2]d", proc, i+1)
		stat := fmt.Sprintf("%d (%s) %s 1 1 1 0 -1 %d%s %d 0 0\n",
			i+1, th.name, th.state, th.flags, strings.Repeat(" 0", 21), th.signals)
		must.OK(t, os.MkdirAll(dir+"/ns", 0o755), os.WriteFile(dir+"/stat", []byte(stat), 0o644),
			os.WriteFile(dir+"/mountinfo", []byte(th.mounts), 0o644))
		if th.network != 0 {
			must.OK(t, os.Symlink(fmt.Sprintf("net:[%d]", th.network), dir+"/ns/net"),
				os.Symlink(fmt.Sprintf("mnt:[%d]", i), dir+"/ns/mnt"))
		}
	}
	c, err := takeCensus(proc)
	must.OK(t, err)
	return c, proc
}

func TestOnlyTheMountsOfANetworkThatNothingAliveUsesAreHung(t *testing.T) {
	host := thread{name: "init", state: "S", network: 1}
	engine := thread{name: "dockerd", state: "S", network: 1, mounts: enginesMount}
	killed := thread{name: "db (1) x", state: "D", signals: isKilled, network: 2, mounts: dataMount}
	for _, c := range []struct {
		name    string
		threads []thread
		// The mounts, the processes, and the files by which the networks are cut off.
		want string
	}{
		{"killed threads wait on a mount", []thread{host, killed, killed},
			"[10.0.0.1:/export/pv] [db (1) x] [2/task/2/ns/net]"},
		{"a thread is too far gone to show its mount", []thread{engine, {name: "db", state: "D", flags: isExiting}},
			"[a volume of server] [] [1/task/1/root/run/netns/node]"},
		{"the node has a live thread", []thread{host, killed, {name: "kubelet", state: "S", network: 2}}, "[] [] []"},
		{"a live thread elsewhere has the mount",
			[]thread{killed, {name: "pod", state: "S", network: 3, mounts: dataMount}}, "[] [] []"},
		{"nothing is stuck, so the node's threads may be hidden", []thread{engine}, "[] [] []"},
		{"a zombie waits for nothing", []thread{engine, {name: "db", state: "Z", flags: isExiting}}, "[] [] []"},
		{"another signal is pending", []thread{engine, {name: "db", state: "D", signals: isKilled >> 1}}, "[] [] []"},
		{"the dead network has no mounts", []thread{host, {name: "sh", state: "D", flags: isExiting, network: 3}},
			"[] [] []"},
	} {
		t.Run(c.name, func(t *testing.T) {
			census, proc := censusOf(t, c.threads...)
			var r Remains
			r.findMounts(census, func(network string) map[string]string {
				if network != census.networkPaths["net:[2]"] {
					return nil
				}
				return map[string]string{"0:50": "server"}
			})
			if got := strings.ReplaceAll(fmt.Sprint(r.Mounts, r.Processes, r.networks), proc+"/", ""); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestOnlyOurDevicesThatNoLiveNodeHasStagedAreLeftOver(t *testing.T) {
	staged := func(volume string) string {
		return "30 1 0:50 / /var/lib/kubelet/" + names.StagingDir + "/" + volume + " rw - nfs4 s:/x rw\n"
	}
	c, _ := censusOf(t, thread{name: "kubelet", state: "S", network: 1, mounts: staged("pv-live")},
		thread{name: "kubelet", state: "D", flags: isExiting, network: 2, mounts: staged("pv-dead")})
	image := func(volume string) blockmap.Loop { return blockmap.Loop{File: "/" + volume + names.ImageSuffix("n")} }
	var r Remains
	r.findLoops(c, []blockmap.Loop{image("pv-live"), image("pv-dead"), {File: "/home/disk.img"}, image("live")})
	if !slices.Equal(r.Volumes, []string{"pv-dead", "live"}) ||
		!slices.Equal(r.loops, []blockmap.Loop{image("pv-dead"), image("live")}) {
		t.Errorf("got the volumes %q and the devices %v", r.Volumes, r.loops)
	}
}

func TestAMissingProcIsNotTakenForAHostWithNothingAlive(t *testing.T) {
	if _, err := takeCensus(t.TempDir()); err == nil || !strings.Contains(err.Error(), "mount /proc") {
		t.Errorf("got %v, want the remedy", err)
	}
}

func TestAThreadThatHasEndedIsNotDying(t *testing.T) {
	if _, dying := readState(filepath.Join(t.TempDir(), "gone")); dying {
		t.Error("it counts as dying")
	}
}

func TestTheKernelsTablesGiveEachDevicesServer(t *testing.T) {
	got := serversByDevice([]byte(`NV SERVER   PORT DEV          FSID                              FSC
v3 0a000001  801 0:50         1:0                               no
v4 0a000002  801 0:51         2:0                               no
v4 0a000003
`), []byte(`NV SERVER   PORT USE HOSTNAME
v3 0a000001  801   1 10.0.0.1
v4 0a000002  801   1 files.test
`))
	if want := map[string]string{"0:50": "10.0.0.1", "0:51": "files.test"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
