//go:build linux

package hostcheck

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/provisioner/finding"
)

// lowRoom is the free space below which writes are about to fail.
const lowRoom = 64 << 20

// DataDir checks that this process could serve a directory well.
func DataDir(dir string) []finding.Finding {
	const check = "data directory"
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		detail := fmt.Sprintf("%s: %v", dir, err)
		return []finding.Finding{finding.Fail(check, detail, "create it, or name another with --dir")}
	}
	access := finding.Pass(check, "%s is writable", dir)
	if err := unix.Faccessat(unix.AT_FDCWD, dir, unix.W_OK, unix.AT_EACCESS); err != nil {
		access = finding.Fail(check, fmt.Sprintf("uid %d cannot write to %s: %v", os.Geteuid(), dir, err),
			"change its owner or mode")
	}
	return []finding.Finding{access, checkFileSystem(uint32(fs.Type)), checkRoom(&fs), checkCapabilities("/proc")}
}

func checkFileSystem(magic uint32) finding.Finding {
	const check = "file system"
	switch magic {
	case unix.EXT4_SUPER_MAGIC:
		return finding.Pass(check, "ext4")
	case unix.XFS_SUPER_MAGIC:
		return finding.Pass(check, "XFS")
	case unix.BTRFS_SUPER_MAGIC:
		return finding.Pass(check, "btrfs")
	case unix.TMPFS_MAGIC:
		return finding.Warn(check, "tmpfs, so the data is in memory and goes with it",
			"mount a disk there to keep data")
	case unix.OVERLAYFS_SUPER_MAGIC:
		return finding.Warn(check, "overlayfs, so the data goes with the container",
			"mount a volume there to keep data")
	case unix.FUSE_SUPER_MAGIC:
		return finding.Warn(check, "FUSE, where clients may have to open their files again after a restart",
			"prefer ext4, XFS or btrfs")
	}
	return finding.Pass(check, "type %#x; holes in files count against a volume's size there", magic)
}

func checkRoom(fs *unix.Statfs_t) finding.Finding {
	const check = "room"
	free := float64(fs.Bavail) * float64(fs.Frsize)
	switch {
	case fs.Blocks == 0:
		return finding.Pass(check, "the file system does not say; claims are served all the same")
	case free < lowRoom:
		return finding.Fail(check, fmt.Sprintf("only %.0f MiB is free, so writes fail or soon will", free/(1<<20)),
			"enlarge the disk, or delete data; nestfs volumes shows what uses it")
	}
	return finding.Pass(check, "%.1f GiB is free", free/(1<<30))
}

func checkCapabilities(proc string) finding.Finding {
	const check = "capabilities"
	const needed = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID
	_, rest, _ := strings.Cut(readText(proc+"/self/status"), "\nCapEff:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	if held, _ := strconv.ParseUint(mask, 16, 64); held&needed != needed {
		return finding.Warn(check, fmt.Sprintf("every client would be served as uid %d", os.Geteuid()),
			"for real owners, run as root with CHOWN, DAC_OVERRIDE, FOWNER and FSETID")
	}
	return finding.Pass(check, "files get their real owners")
}
