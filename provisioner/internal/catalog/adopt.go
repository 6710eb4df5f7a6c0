//go:build linux

package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/nestfs/nestfs/nfsserver/statefile"
	"github.com/nestfs/nestfs/provisioner/internal/ganesha"
)

func loadIdentity(path string) (string, error) {
	data, err := statefile.Read(path)
	if id := strings.TrimSpace(string(data)); id != "" {
		return id, nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	id := uuid.NewString()
	return id, statefile.Write(path, []byte(id))
}

// adopt adds records for the volumes that have none, and brings vfs.conf up to date.
func (c *Catalog) adopt(records []Record, wayBack bool) ([]Record, error) {
	path := c.path(ganesha.ConfFile)
	text, err := statefile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	conf := ganesha.Parse(string(text))
	wayBack = wayBack || err == nil
	projects, err := statefile.Read(c.path(ganesha.ProjectsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	dirs, err := os.ReadDir(c.server.Dir())
	if err != nil {
		return nil, err
	}
	exports, limits, known := conf.Exports(), ganesha.Limits(string(projects)), map[string]bool{}
	for _, r := range records {
		known[r.Name] = true
	}
	for _, dir := range dirs {
		name := dir.Name()
		export, listed := exports[name]
		if known[name] || !dir.IsDir() || !plainName(name) || !listed && !strings.HasPrefix(name, "pvc-") {
			continue
		}
		r := Record{
			Name: name, Published: true, Size: limits[name], Enforce: limits[name] > 0,
			RootSquash: export.Squash != ganesha.SquashNone, SquashGuessed: export.Squash == ganesha.SquashUnknown,
		}
		// A volume of ours whose record was damaged may have been promised an archive.
		if _, err := os.Lstat(c.recordPath(name) + damagedSuffix); err == nil {
			r.Archive = true
		}
		if isBlock, _ := c.exists(filepath.Join(name, imageName)); isBlock && !listed {
			r.Block, r.RootSquash, r.SquashGuessed = true, false, false
		}
		if r.SquashGuessed {
			c.log.Warn("cannot tell whether an adopted volume squashed root, so it does until its PV says otherwise", "volume", name)
		}
		if len(export.Ignored) > 0 {
			c.log.Warn("nestfs does not honour all of an adopted volume's block in "+ganesha.ConfFile+"; use readOnly in pods, and --allow",
				"volume", name, "ignored", strings.Join(export.Ignored, ", "))
		}
		if err := c.save(r); err != nil {
			return nil, err
		}
		c.log.Info("adopted a volume", "volume", name, "rootSquash", r.RootSquash, "limit", r.limit())
		records = append(records, r)
	}
	if !wayBack {
		return records, nil
	}
	c.exports = &exportsFile{path: path, conf: conf, saved: string(text)}
	if conf.Damaged() && len(text) > 0 {
		c.log.Warn("mending "+ganesha.ConfFile+", which is cut short", "copy", path+damagedSuffix)
		if err := statefile.Write(path+damagedSuffix, text); err != nil {
			return nil, err
		}
	}
	return records, c.exports.edit(func(conf *ganesha.Conf) (err error) {
		conf.Repair()
		for _, r := range records {
			_, present := slices.BinarySearchFunc(dirs, r.Name, func(d fs.DirEntry, name string) int { return strings.Compare(d.Name(), name) })
			if present && !r.Block && r.ArchivedAs == "" && err == nil {
				_, err = conf.Add(r.Name, r.RootSquash)
			}
		}
		return err
	})
}

// exportsFile is vfs.conf. A nil one ignores every change.
type exportsFile struct {
	path string

	writeMu sync.Mutex // taken first, so that edits made during one write share the next
	saved   string

	mu   sync.Mutex
	conf *ganesha.Conf
}

func (f *exportsFile) edit(do func(*ganesha.Conf) error) error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	err := do(f.conf)
	f.mu.Unlock()
	if err != nil {
		return err
	}
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	f.mu.Lock()
	text := f.conf.String()
	f.mu.Unlock()
	if text == f.saved {
		return nil
	}
	if err := statefile.Write(f.path, []byte(text)); err != nil {
		return fmt.Errorf("update %s: %w", ganesha.ConfFile, err)
	}
	f.saved = text
	return nil
}

func (f *exportsFile) remove(name string) error {
	return f.edit(func(conf *ganesha.Conf) error { conf.Remove(name); return nil })
}

func (f *exportsFile) replace(r Record) error {
	return f.edit(func(conf *ganesha.Conf) error {
		conf.Remove(r.Name)
		_, err := conf.Add(r.Name, r.RootSquash)
		return err
	})
}

// KeepsWayBack reports whether the Ganesha provisioner's files are kept current.
func (c *Catalog) KeepsWayBack() bool { return c.exports != nil }

// GaneshaExport lists a volume in vfs.conf, if that is kept, and returns its block.
func (c *Catalog) GaneshaExport(r Record) (e ganesha.Export, err error) {
	err = c.exports.edit(func(conf *ganesha.Conf) (err error) {
		e, err = conf.Add(r.Name, r.RootSquash)
		return err
	})
	return e, err
}
