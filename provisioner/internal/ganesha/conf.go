// Package ganesha lets nestfs and the NFS-Ganesha provisioner follow each other on one
// disk. It reads and edits the files that the latter keeps, and knows its habits and its pods.
package ganesha

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nestfs/nestfs/nfsserver/protocol"
)

// The files in the data directory.
const (
	ConfFile     = "vfs.conf"
	IdentityFile = "nfs-provisioner.identity"
	ProjectsFile = "projects"
)

// ExportRoot is where the Ganesha provisioner keeps and exports its volumes.
const ExportRoot = "/export"

// Squash is what an export does with root.
type Squash uint8

// The settings. SquashUnknown is that of an export which is missing or was cut
// short. One whose setting we cannot follow has SquashRoot, the safe side.
const (
	SquashUnknown Squash = iota
	SquashNone
	SquashRoot
)

// An Export is one volume's block in vfs.conf.
type Export struct {
	Volume string // the directory's name
	id     int
	Squash Squash
	// ReadOnly says that some client, or every one, could not write.
	ReadOnly bool
	// ignored names its settings that nestfs has no equal for.
	ignored []string
	// text is the block as it stands in the file.
	text       string
	start, end int
}

// A Conf is vfs.conf. Edits leave all other text as it is.
type Conf struct {
	text string
	// whole is the length of the text up to a block that never ends.
	whole   int
	exports []Export
	ids     map[int]bool
	hasCore bool
	// ignored names what nestfs does not honour outside the volumes' blocks.
	ignored []string
}

// Parse reads any text, making of it what it can.
func Parse(text string) *Conf {
	c := &Conf{text: text, whole: len(text), ids: map[int]bool{}}
	blocks, directives := parseBlocks(text)
	c.ignored = directives
	defaults := map[string]string{"squash": "root_squash"} // Ganesha's own
	for _, b := range blocks {
		if b.name == "export_defaults" {
			maps.Copy(defaults, b.values)
		}
		if b.name != "export" {
			c.ignored = append(c.ignored, ignoredInServerBlock(b)...)
		}
		c.hasCore = c.hasCore || b.name == "nfs_core_param" && b.closed
		if !b.closed {
			c.whole = min(c.whole, b.start)
		}
	}
	for _, b := range blocks {
		if b.name != "export" {
			continue
		}
		e := Export{text: text[b.start:b.end], start: b.start, end: b.end}
		e.id, _ = strconv.Atoi(b.values["export_id"])
		c.ids[e.id] = true
		e.readSquash(b, defaults["squash"])
		e.readAccess(b, defaults["access_type"])
		e.ignored = append(e.ignored, ignoredInExport(b)...)
		if dir, name := path.Split(path.Clean(b.values["path"])); dir == ExportRoot+"/" {
			e.Volume = name
			c.exports = append(c.exports, e)
		} else if b.closed && !isPseudoRoot(b) {
			c.ignored = append(c.ignored, "the EXPORT of "+b.values["path"]+", as only "+ExportRoot+"/NAME is a volume")
		}
	}
	return c
}

// Exports returns the volumes' blocks, by volume. If blocks for one volume
// disagree, the stricter one counts.
func (c *Conf) Exports() map[string]Export {
	byVolume := map[string]Export{}
	for _, e := range c.exports {
		earlier, twice := byVolume[e.Volume]
		e.ignored = slices.Concat(earlier.ignored, e.ignored)
		e.ReadOnly = e.ReadOnly || earlier.ReadOnly
		if twice && earlier.Squash != e.Squash {
			e.Squash = SquashRoot
			e.ignored = append(e.ignored, "a second block")
		}
		byVolume[e.Volume] = e
	}
	return byVolume
}

// damaged reports whether Ganesha could not start on the text.
func (c *Conf) damaged() bool { return c.whole < len(c.text) || !c.hasCore }

// repair drops a block that was cut short with all that follows, and adds the
// server's own settings if they are missing.
func (c *Conf) repair() {
	*c = *Parse(c.text[:c.whole])
	if !c.hasCore {
		text := c.text + fmt.Sprintf(coreSettings, protocol.MountPort, protocol.LockPort)
		if !c.ids[0] {
			text = pseudoRoot + text
		}
		*c = *Parse(text)
	}
}

// add appends a block for a volume, unless it has one, and returns the block.
func (c *Conf) add(volume string, rootSquash bool) (Export, error) {
	if i := slices.IndexFunc(c.exports, func(e Export) bool { return e.Volume == volume }); i >= 0 {
		return c.exports[i], nil
	}
	e := Export{Volume: volume, id: 1, Squash: SquashNone, start: len(c.text)}
	for c.ids[e.id] || e.id == 152 { // 152 is the pseudo root's file system id
		e.id++
	}
	if e.id > 0xffff {
		return e, fmt.Errorf("%s has no export id left; remove that file if you will not go back to Ganesha", ConfFile)
	}
	squash := "no_root_squash"
	if rootSquash {
		e.Squash, squash = SquashRoot, "root_id_squash"
	}
	e.text = fmt.Sprintf(exportBlock, e.id, path.Join(ExportRoot, volume), squash)
	c.text += e.text
	e.end, c.whole = len(c.text), len(c.text)
	c.exports = append(c.exports, e)
	c.ids[e.id] = true
	return e, nil
}

// remove takes out a volume's blocks.
func (c *Conf) remove(volume string) {
	text := c.text
	for _, e := range slices.Backward(c.exports) {
		if e.Volume == volume {
			text = text[:e.start] + text[e.end:]
		}
	}
	if len(text) != len(c.text) {
		*c = *Parse(text)
	}
}

// The old server removes a block by the exact text in its PV's annotation, so
// ours have a line break at each end, as the parser counts them.
const (
	exportBlock = "\nEXPORT\n{\n\tExport_Id = %[1]d;\n\tPath = %[2]s;\n\tPseudo = %[2]s;\n\tAccess_Type = RW;\n" +
		"\tSquash = %[3]s;\n\tSecType = sys;\n\tFilesystem_id = %[1]d.%[1]d;\n\tFSAL {\n\t\tName = VFS;\n\t}\n}\n"
	pseudoRoot = "\nEXPORT\n{\n\tExport_Id = 0;\n\tPath = /;\n\tPseudo = /;\n\tProtocols = 4;\n" +
		"\tAccess_Type = MDONLY_RO;\n\tFilesystem_id = 152.152;\n\tFSAL {\n\t\tName = PSEUDO;\n\t}\n}\n"
	coreSettings = "\nNFS_Core_Param\n{\n\tMNT_Port = %d;\n\tNLM_Port = %d;\n\tfsid_device = true;\n}\n" +
		"\nNFSV4\n{\n\tGrace_Period = 90;\n}\n"
)

// Limits reads the projects file, which gives the size of each volume that had
// an XFS quota, in lines of id:path:bytes.
func Limits(projects string) map[string]int64 {
	limits := map[string]int64{}
	for line := range strings.Lines(projects) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) == 3 {
			if bytes, err := strconv.ParseInt(strings.TrimSpace(fields[2]), 10, 64); err == nil && bytes > 0 {
				limits[path.Base(strings.TrimSpace(fields[1]))] = bytes
			}
		}
	}
	return limits
}
