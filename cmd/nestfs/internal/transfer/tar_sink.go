package transfer

import (
	"archive/tar"
	"bufio"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// A record's key cannot hold "=", so GNU tar writes it in this way.
var (
	xattrEscaper   = strings.NewReplacer("%", "%25", "=", "%3D")
	xattrUnescaper = strings.NewReplacer("%25", "%", "%3D", "=")
)

type tarSink struct {
	job *Job
	out *bufio.Writer
	// owed is how many bytes the latest member still lacks, and written how many the archive has.
	owed, written int64
}

// ToTar returns a sink that writes a tar stream in the POSIX format. A comment, if not empty, is for PeekTar.
func (j *Job) ToTar(out io.Writer, comment string) (Sink, error) {
	s := &tarSink{job: j, out: bufio.NewWriterSize(out, 64<<10)}
	if comment == "" {
		return s, nil
	}
	var h header
	h.addRecord(paxComment, comment)
	size := int64(len(h.records))
	return s, s.write(slices.Concat(announce(tar.TypeXGlobalHeader, size), h.records, padding(size)))
}

var flagByType = map[fs.FileMode]byte{
	0: tar.TypeReg, fs.ModeDir: tar.TypeDir, fs.ModeSymlink: tar.TypeSymlink, fs.ModeNamedPipe: tar.TypeFifo,
	fs.ModeDevice: tar.TypeBlock, fs.ModeDevice | fs.ModeCharDevice: tar.TypeChar,
}

func (s *tarSink) put(e *Entry) error {
	kind, known := flagByType[e.Mode.Type()]
	if !known {
		s.job.warn(e.Path, "sockets are left out, as tar has none")
		return nil
	}
	name, target := e.Path, e.Target
	switch {
	case e.sameAs != "":
		kind, target = tar.TypeLink, e.sameAs
	case e.Mode.IsDir():
		name += "/"
	case e.Mode.IsRegular():
		return s.putFile(e)
	}
	h := headerFor(kind, name, e)
	h.setName(linkField, "linkpath", tar.TypeGNULongLink, target)
	return s.write(h.bytes())
}

func headerFor(kind byte, name string, e *Entry) *header {
	h := newHeader(kind)
	h.setName(nameField, "path", tar.TypeGNULongName, name)
	h.setNumber(modeField, int64(unixMode(e.Mode)))
	h.setNumberOrRecord(uidField, "uid", int64(e.UID))
	h.setNumberOrRecord(gidField, "gid", int64(e.GID))
	h.setTime(e.Mtime)
	h.setNumber(majorField, int64(e.major))
	h.setNumber(minorField, int64(e.minor))
	for _, name := range slices.Sorted(maps.Keys(e.xattrs)) {
		h.addRecord(paxXattr+xattrPrefix+xattrEscaper.Replace(name), string(e.xattrs[name]))
	}
	return h
}

func (s *tarSink) putFile(e *Entry) error {
	extents, err := e.content.extents()
	if err != nil {
		return err
	}
	var stored int64
	for _, data := range extents {
		stored += data.length
	}
	if err := s.write(beforeData(e, extents, stored)); err != nil {
		return err
	}
	s.owed = stored
	err = e.content.read(extents, func(next chunk) error {
		defer next.free()
		s.owed -= int64(len(next.data))
		return s.write(next.data)
	})
	if err != nil {
		return err
	}
	return s.write(padding(s.written))
}

// beforeData returns the blocks that come before the stored bytes of a file. One with holes is in
// GNU's sparse format 1.0: records give its real name and size, and a map comes before its data.
func beforeData(e *Entry, extents []extent, stored int64) []byte {
	if stored == e.Size {
		h := headerFor(tar.TypeReg, e.Path, e)
		h.setNumberOrRecord(sizeField, "size", e.Size)
		return h.bytes()
	}
	layout := fmt.Appendf(nil, "%d\n", len(extents)+1)
	for _, data := range append(slices.Clone(extents), extent{e.Size, 0}) {
		layout = fmt.Appendf(layout, "%d\n%d\n", data.offset, data.length)
	}
	layout = append(layout, padding(int64(len(layout)))...)

	// A reader that does not know the format unpacks the map and the data as they are, so not under the real name.
	h := headerFor(tar.TypeReg, path.Join(path.Dir(e.Path), "GNUSparseFile.0", path.Base(e.Path)), e)
	// Python takes a record of the size for the file's own, and loses its place. Of two names it takes the later.
	h.setNumber(sizeField, int64(len(layout))+stored)
	h.addRecord("GNU.sparse.major", "1")
	h.addRecord("GNU.sparse.minor", "0")
	h.addNameRecord("GNU.sparse.name", e.Path)
	h.addRecord("GNU.sparse.realsize", fmt.Sprint(e.Size))
	return append(h.bytes(), layout...)
}

func (s *tarSink) write(p []byte) error {
	s.written += int64(len(p))
	_, err := s.out.Write(p)
	return err
}

// finish ends an archive that is not whole in the middle of a member.
// Readers accept one that stops between two, even with no end mark.
func (s *tarSink) finish(failed bool) error {
	var end []byte
	if !failed {
		end = zeros[:2*tarBlock]
	} else if s.owed == 0 {
		end = slices.Concat(padding(s.written), announce(tar.TypeXHeader, tarBlock))
	}
	return cmp.Or(s.write(end), s.out.Flush())
}
