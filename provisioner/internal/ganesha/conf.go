// Package ganesha lets nestfs and the NFS-Ganesha provisioner follow each other on one
// disk. It reads and edits the files that the latter keeps, and knows its habits.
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
	ID     int
	Squash Squash
	// ReadOnly says that some client, or every one, could not write.
	ReadOnly bool
	// Ignored names its settings that nestfs has no equal for.
	Ignored []string
	// Text is the block as it stands in the file.
	Text       string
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
		e := Export{Text: text[b.start:b.end], start: b.start, end: b.end}
		e.ID, _ = strconv.Atoi(b.values["export_id"])
		c.ids[e.ID] = true
		e.readSquash(b, defaults["squash"])
		e.readAccess(b, defaults["access_type"])
		e.Ignored = append(e.Ignored, ignoredInExport(b)...)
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
		e.Ignored = slices.Concat(earlier.Ignored, e.Ignored)
		e.ReadOnly = e.ReadOnly || earlier.ReadOnly
		if twice && earlier.Squash != e.Squash {
			e.Squash = SquashRoot
			e.Ignored = append(e.Ignored, "a second block")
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
	e := Export{Volume: volume, ID: 1, Squash: SquashNone, start: len(c.text)}
	for c.ids[e.ID] || e.ID == 152 { // 152 is the pseudo root's file system id
		e.ID++
	}
	if e.ID > 0xffff {
		return e, fmt.Errorf("%s has no export id left; remove that file if you will not go back to Ganesha", ConfFile)
	}
	squash := "no_root_squash"
	if rootSquash {
		e.Squash, squash = SquashRoot, "root_id_squash"
	}
	e.Text = fmt.Sprintf(exportBlock, e.ID, path.Join(ExportRoot, volume), squash)
	c.text += e.Text
	e.end, c.whole = len(c.text), len(c.text)
	c.exports = append(c.exports, e)
	c.ids[e.ID] = true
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

func (c *Conf) String() string { return c.text }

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
