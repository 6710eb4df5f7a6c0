//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/test/internal/rig"
)

// A place is a directory in which programs run: a mount, or the disk itself.
type place struct {
	dir  string
	disk string // where its files really are
	// Only nestfs has these.
	client, server *server
	stop           func()
}

// sh runs a script in a directory, and returns its output.
func sh(dir, script string) string {
	out, err := rig.Shell(dir, script).CombinedOutput()
	if err != nil {
		check(fmt.Errorf("in %s, %s: %w\n%s", dir, script, err, out))
	}
	return strings.TrimSpace(string(out))
}

// sh runs a script there, which finds the place's disk in DISK.
func (p place) sh(script string) string { return sh(p.dir, "DISK="+p.disk+"; "+script) }

func startPlace(name, dir string) place {
	disk, mnt := makeOpenDir(dir+"/disk"), makeOpenDir(dir+"/mnt")
	switch name {
	case "local":
		return place{dir: disk, disk: disk, stop: func() {}}
	case "sshfs":
		return place{dir: mnt, disk: disk, stop: mountSSHFS(dir, disk, mnt)}
	case "nestfs":
		return mountNestfs(disk, mnt)
	case "none":
		return mountNestfs(disk, mnt, "--durability=none")
	}
	panic(fmt.Errorf("there is no place %q; -places takes local, sshfs, nestfs and none", name))
}

func mountNestfs(disk, mnt string, flags ...string) place {
	s := startNestfs(disk, flags...)
	mount := &rig.FUSE{Source: "nfs://" + s.addr + "/", Dir: mnt}
	check(mount.Start())
	return place{dir: mnt, disk: disk, client: &server{pid: mount.PID()}, server: s, stop: func() {
		defer s.kill()
		check(mount.Stop())
	}}
}

// mountSSHFS mounts through an sshd of its own, with keys that are made in dir. Both have their defaults otherwise.
func mountSSHFS(dir, disk, mnt string) (stop func()) {
	port := must(rig.FreePort())
	sh(dir, fmt.Sprintf(`for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		echo "[127.0.0.1]:%d $(<host.pub)" >known_hosts
		printf '%%s\n' 'ListenAddress 127.0.0.1:%[1]d' "HostKey $PWD/host" "AuthorizedKeysFile $PWD/user.pub" \
			'AuthenticationMethods publickey' 'StrictModes no' "PidFile $PWD/pid" 'LogLevel error' \
			'Subsystem sftp /usr/lib/openssh/sftp-server' >sshd_config
		printf '%%s\n' 'Port %[1]d' "IdentityFile $PWD/user" 'IdentitiesOnly yes' 'IdentityAgent none' \
			"UserKnownHostsFile $PWD/known_hosts" 'BatchMode yes' >ssh_config`, port))
	stopSSHD := startDaemon("unshare", "-m", "sh", "-ec",
		`mount -t tmpfs run /run; mkdir -m 755 /run/sshd; exec /usr/sbin/sshd -D -e -f "$0"`, dir+"/sshd_config")
	await("sshd", func() bool { _, err := os.Stat(dir + "/pid"); return err == nil })
	stopSSHFS := startDaemon("sshfs", "-f", "-F", dir+"/ssh_config", "127.0.0.1:"+disk, mnt)
	await("sshfs", func() bool { return must(mountinfo.Mounted(mnt)) })
	return func() {
		defer stopSSHD()
		defer stopSSHFS()
		check(unix.Unmount(mnt, unix.MNT_DETACH))
	}
}

func startDaemon(argv ...string) (stop func()) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	check(cmd.Start())
	return func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended already
		_ = cmd.Wait()
	}
}

func await(what string, ready func() bool) {
	for began := time.Now(); !ready(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			check(errors.New(what + " did not start"))
		}
	}
}
