//go:build linux

package statd

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nestfs/nestfs/nfsserver/internal/nsm"
	"github.com/nestfs/nestfs/nfsserver/statefile"
)

const keyFormat = 1

// PublicKey returns the key by which servers know this machine's notices, and makes
// it if Config.StateDir has none. It is no secret. Call it before Run, or after.
func PublicKey(stateDir string) (string, error) {
	key, err := loadKey(stateDir)
	if err != nil {
		return "", err
	}
	return nsm.Key(key.Public().(ed25519.PublicKey)), nil
}

func loadKey(stateDir string) (ed25519.PrivateKey, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(stateDir, "key.json")
	seed, err := statefile.Load[[]byte](path, keyFormat)
	if errors.Is(err, fs.ErrNotExist) {
		seed = make([]byte, ed25519.SeedSize)
		rand.Read(seed)
		err = statefile.Save(path, keyFormat, seed)
	}
	if err != nil {
		return nil, err
	}
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("read %s: it holds no key; remove it to have a new one made", path)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}
