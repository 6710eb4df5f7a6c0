//go:build linux

package catalog

import (
	"os"
	"path/filepath"
)

func (c *Catalog) linkOf(r Record) (path, target string, ok bool) {
	ok = filepath.IsLocal(r.Claim.Namespace) && filepath.IsLocal(r.Claim.Name)
	return c.path(claimsDir, r.Claim.Namespace, r.Claim.Name), filepath.Join("..", "..", r.Name), ok
}

// link lets people find a volume on the disk by its claim. Nothing depends on
// the links, so a failure is only logged.
func (c *Catalog) link(r Record) {
	path, target, ok := c.linkOf(r)
	if now, _ := os.Readlink(path); !ok || now == target {
		return
	}
	c.linksMu.Lock()
	defer c.linksMu.Unlock()
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		os.Remove(path) // an earlier claim of this name may have left one
		err = os.Symlink(target, path)
	}
	if err != nil {
		c.log.Warn("cannot link a volume under "+claimsDir, "claim", r.Claim, "error", err)
	}
}

// linked reports whether a claim's name leads to a volume.
func (c *Catalog) linked(r Record) bool {
	path, _, _ := c.linkOf(r)
	_, err := os.Stat(path)
	return err == nil
}

func (c *Catalog) unlink(r Record) {
	c.linksMu.Lock()
	defer c.linksMu.Unlock()
	path, target, ok := c.linkOf(r)
	if now, _ := os.Readlink(path); ok && now == target {
		os.Remove(path)
		os.Remove(filepath.Dir(path)) // if it was the namespace's last
	}
}
