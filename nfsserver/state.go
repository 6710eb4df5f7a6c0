//go:build linux

package nfsserver

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/volume/disk"
	"github.com/nestfs/nestfs/nfsserver/statefile"
)

// DefaultStateDir is the name of the state directory within the data directory.
const DefaultStateDir = ".nestfs"

// ErrStateDir reports that the server cannot keep its records where Config.StateDir says.
var ErrStateDir = errors.New("cannot write to the state directory")

func stateDirError(cause error) error {
	return fmt.Errorf("%w (%w); name one that is writable", ErrStateDir, cause)
}

const stateFormat = 1

// serverRecord is server.json. All handles depend on it.
type serverRecord struct {
	Secret      string      `json:"secret"`
	Generations disk.Source `json:"generations"`
}

// state is the server's hold on its two directories.
type state struct {
	dataDir, dir string
	record       serverRecord
	held         []*os.File
}

func openState(c Config) (_ *state, err error) {
	s := &state{}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	s.dataDir, err = s.hold(c.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the data directory %s does not exist; create it, or name another", c.Dir)
	}
	if err != nil {
		return nil, err
	}
	if !c.ReadOnly {
		if err := unix.Faccessat(unix.AT_FDCWD, s.dataDir, unix.W_OK, unix.AT_EACCESS); err != nil {
			return nil, fmt.Errorf("the data directory %s is not writable by uid %d (%w); "+
				"change its owner or mode, or serve it read-only", s.dataDir, os.Geteuid(), err)
		}
	}
	dir := cmp.Or(c.StateDir, filepath.Join(s.dataDir, DefaultStateDir))
	_, err = os.Lstat(dir)
	isOnlyOurs := c.StateDir == "" || errors.Is(err, fs.ErrNotExist)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, stateDirError(err)
	}
	s.dir, err = resolve(dir)
	if err != nil {
		return nil, err
	}
	rel, _ := filepath.Rel(s.dataDir, s.dir) // both are absolute
	isDirectChild := rel != "." && filepath.Dir(rel) == "."
	if filepath.IsLocal(rel) && !isDirectChild {
		return nil, fmt.Errorf("the state directory %s could not be hidden from clients; "+
			"put it directly in %s, or outside", s.dir, s.dataDir)
	}
	_, err = s.hold(s.dir)
	if errors.Is(err, fs.ErrPermission) {
		return nil, stateDirError(errors.Unwrap(err))
	}
	if err != nil {
		return nil, err
	}
	if isOnlyOurs {
		s.hideFromGit()
	}
	return s, s.loadRecord()
}

// hideFromGit keeps the secret out of the commits of a checkout that is served.
func (s *state) hideFromGit() {
	path := s.path(".gitignore")
	if info, err := os.Lstat(path); err != nil || info.Size() == 0 {
		_ = os.WriteFile(path, []byte("*\n"), 0o600) // a full disk is no reason not to serve
	}
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// hold locks a directory against other servers, and returns its real path.
func (s *state) hold(path string) (string, error) {
	path, err := resolve(path)
	if err != nil {
		return "", err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return "", fmt.Errorf("%w; name a directory that uid %d can use", err, os.Geteuid())
	}
	s.held = append(s.held, dir)
	err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	// Any other failure means a file system without locks, which is no reason not to serve it.
	if err == unix.EWOULDBLOCK {
		return "", fmt.Errorf("another nestfs is serving %s; stop it, or name another directory", path)
	}
	return path, nil
}

func (s *state) loadRecord() (err error) {
	path := s.path("server.json")
	s.record, err = statefile.Load[serverRecord](path, stateFormat)
	if err == nil && s.record.Secret == "" {
		return fmt.Errorf("read %s: it holds no secret; restore it from a backup, or remove it and mount again", path)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, source, err := disk.Probe(s.dataDir, "")
	if err != nil {
		return err
	}
	s.record = serverRecord{rand.Text(), source}
	if err := statefile.Save(path, stateFormat, s.record); err != nil {
		return fmt.Errorf("%w (%w); free some space, or name another", ErrStateDir, err)
	}
	return statefile.SyncDir(filepath.Dir(s.dir))
}

func (s *state) path(name string) string { return filepath.Join(s.dir, name) }

// hiddenIn returns the name that clients must not see in a volume's root, if any.
func (s *state) hiddenIn(root string) string {
	switch root {
	case filepath.Dir(s.dir):
		return filepath.Base(s.dir)
	case s.dataDir:
		return DefaultStateDir // an earlier run may have left its secret there
	}
	return ""
}

// recordsOf returns where the index of the volume in a subdirectory is stored, and what
// stands for it in receipts and in the lock journal.
func (s *state) recordsOf(dir string) (indexFile string, id uint64) {
	sum := sha256.Sum256([]byte(filepath.Clean(dir)))
	return filepath.Join(s.dir, "index", hex.EncodeToString(sum[:16])), binary.BigEndian.Uint64(sum[:])
}

// exportID is the same in every process, and cannot be worked out from the path.
func (s *state) exportID(path string) export.ID {
	mac := hmac.New(sha256.New, []byte(s.record.Secret))
	mac.Write([]byte(path))
	return export.ID(mac.Sum(nil))
}

func (s *state) close() {
	if s != nil {
		for _, dir := range s.held {
			dir.Close()
		}
	}
}
