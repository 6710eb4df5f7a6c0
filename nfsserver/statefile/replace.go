package statefile

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// A Kind says what care a file needs when it is replaced.
type Kind int

const (
	// State is on disk when Replace returns. Writers of one path must take turns,
	// as they share a temporary name, so that crashes leave no litter.
	State Kind = iota
	// Cache is like State, but is never synced.
	Cache
	// UserFile is like State, in a directory that is not ours. No name there is
	// taken from another file, and its file system may be unable to sync names.
	UserFile
)

// Replace puts at path a file that only its owner can read, once write has filled it.
// If write fails, what was at path stays.
func Replace(path string, kind Kind, write func(io.Writer) error) error {
	f, err := createBeside(path, kind)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		failed.Op, failed.Path = "write", path // the temporary name would mean nothing to a user
	}
	if err != nil {
		return err
	}
	if err = write(f); err == nil && kind != Cache {
		err = f.Sync()
	}
	if err = cmp.Or(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		os.Remove(f.Name())
		return err
	}
	if kind == Cache {
		return nil
	}
	err = SyncDir(filepath.Dir(path))
	unable := runtime.GOOS == "windows" || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
	if kind == UserFile && unable {
		return nil
	}
	return err
}

func createBeside(path string, kind Kind) (*os.File, error) {
	if kind == UserFile {
		return os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	}
	return os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
}

// SyncDir makes a directory's names durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
