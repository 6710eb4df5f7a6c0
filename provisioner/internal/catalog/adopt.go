//go:build linux

package catalog

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/nestfs/nestfs/provisioner/internal/ganesha"
)

// takeOver adopts the volumes that have no record, and returns all records. If
// there is a vfs.conf, or keepExports is set, that file is kept current from now on.
func (c *Catalog) takeOver(records []Record, keepExports bool) ([]Record, error) {
	text, hasConf, err := readIfPresent(c.path(ganesha.ConfFile))
	if err != nil {
		return nil, err
	}
	conf := ganesha.Parse(text)
	adopted, err := c.adoptAll(records, conf.Exports())
	if err != nil {
		return nil, err
	}
	records = append(records, adopted...)
	var volumes []ganesha.Volume
	for _, r := range records {
		present, _ := c.exists(r.Name)
		volumes = append(volumes, ganesha.Volume{
			Name: r.Name, RootSquash: r.RootSquash, ReadOnly: r.ReadOnly,
			Servable: present && !r.Block && r.ArchivedAs == "",
		})
	}
	conf.WarnOfIgnored(volumes, c.log)
	if keepExports || hasConf {
		c.standIn, err = ganesha.NewStandIn(c.path(ganesha.ConfFile), conf, volumes, c.log)
	}
	return records, err
}

// StandIn returns nil unless the Ganesha provisioner may come back.
func (c *Catalog) StandIn() *ganesha.StandIn { return c.standIn }

func (c *Catalog) adoptAll(records []Record, exports map[string]ganesha.Export) (adopted []Record, err error) {
	projects, _, err := readIfPresent(c.path(ganesha.ProjectsFile))
	if err != nil {
		return nil, err
	}
	dirs, err := os.ReadDir(c.server.Dir())
	if err != nil {
		return nil, err
	}
	limits := ganesha.Limits(projects)
	known := map[string]bool{}
	for _, r := range records {
		known[r.Name] = true
	}
	for _, dir := range dirs {
		name := dir.Name()
		export, listed := exports[name]
		isVolume := dir.IsDir() && isPlainName(name) && (listed || strings.HasPrefix(name, "pvc-"))
		if known[name] || !isVolume {
			continue
		}
		r := c.guessRecord(name, export, limits[name])
		if err := c.save(r); err != nil {
			return nil, err
		}
		c.logAdoption(r)
		adopted = append(adopted, r)
	}
	return adopted, nil
}

// guessRecord makes a record from what is on the disk. The export is the zero
// value if vfs.conf does not list the volume.
func (c *Catalog) guessRecord(name string, export ganesha.Export, limit int64) Record {
	r := Record{
		Name:          name,
		Published:     true,
		Size:          limit,
		Enforce:       limit > 0,
		RootSquash:    export.Squash != ganesha.SquashNone,
		ReadOnly:      export.ReadOnly,
		SquashGuessed: export.Squash == ganesha.SquashUnknown,
	}
	// A volume of ours whose record was damaged may have been promised an archive.
	if _, err := os.Lstat(c.recordPath(name) + damagedSuffix); err == nil {
		r.Archive = true
	}
	if hasImage, _ := c.exists(filepath.Join(name, imageName)); hasImage && export.Volume == "" {
		r.Block, r.RootSquash, r.SquashGuessed = true, false, false
	}
	return r
}

func (c *Catalog) logAdoption(r Record) {
	if r.SquashGuessed {
		c.log.Warn("cannot tell whether an adopted volume squashed root, so it does until its PV says otherwise",
			"volume", r.Name)
	}
	c.log.Info("adopted a volume",
		"volume", r.Name, "rootSquash", r.RootSquash, "readOnly", r.ReadOnly, "limit", r.limit())
}
