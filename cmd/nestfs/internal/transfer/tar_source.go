package transfer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

const (
	xattrPrefix = "user."
	// paxXattr begins the name of an extended attribute's record, as GNU tar and bsdtar write it.
	paxXattr = "SCHILY.xattr."
	// paxComment is the one record that every reader passes over in silence. GNU tar warns of a key of our own.
	paxComment = "comment"
	// gnuDumpDir is a directory's type in GNU tar's incremental archives.
	gnuDumpDir = 'D'

	otherXattrsDropped = "ACLs and extended attributes other than user.* are dropped"
	mustBeTar          = "it must be a tar file, plain or compressed with gzip"
)

type tarSource struct {
	job *Job
	in  io.Reader
	// plain is the stream without its compression.
	plain endWatcher
	// comment is that of the latest global header.
	comment string
	apple   appleFilter
}

// FromTar returns the tree in a tar stream, which may be compressed with gzip.
func (j *Job) FromTar(in io.Reader) Source { return &tarSource{job: j, in: in} }

func (*tarSource) isStream() bool { return true }

// untilDone returns a reader that fails once ctx ends, even while r has nothing to give.
func untilDone(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.CopyBuffer(in, struct{ io.Reader }{r}, make([]byte, chunkSize)) // a file's own copy takes 32 KiB
		in.CloseWithError(err)
	}()
	return out
}

func (s *tarSource) walk(ctx context.Context, visit func(*Entry) error) error {
	return s.walkFrom(untilDone(ctx, s.in), visit)
}

func (s *tarSource) walkFrom(stream io.Reader, visit func(*Entry) error) error {
	in := bufio.NewReaderSize(stream, 64<<10)
	magic, err := in.Peek(2)
	if len(magic) == 0 {
		return fmt.Errorf("the archive is empty: %w", err)
	}
	if string(magic) != "\x1f\x8b" {
		return s.walkPlain(in, visit)
	}
	plain, err := gzip.NewReader(in)
	if err != nil {
		return fmt.Errorf("read the archive: %w", err)
	}
	if err := s.walkPlain(plain, visit); err != nil {
		return err
	}
	// The checksum comes after the end mark. Some programs pad what follows it, which reads as a bad header.
	if _, err := io.Copy(io.Discard, plain); err != nil && !errors.Is(err, gzip.ErrHeader) {
		return fmt.Errorf("the archive is damaged, so the files from it may be wrong: %w", err)
	}
	return nil
}

func (s *tarSource) walkPlain(in io.Reader, visit func(*Entry) error) error {
	s.plain = endWatcher{Reader: in}
	for archive, isFirst := tar.NewReader(&s.plain), true; ; isFirst = false {
		header, err := archive.Next()
		switch {
		case err == io.EOF && s.plain.reached:
			return errors.New("the archive is cut short; it lacks its end mark")
		case err == io.EOF && isFirst:
			return checkOnlyZeros(in)
		case err == io.EOF:
			return nil
		case err != nil:
			return fmt.Errorf("read the archive: %w; %s", err, mustBeTar)
		case header.Typeflag == tar.TypeXGlobalHeader:
			s.comment = header.PAXRecords[paxComment]
			continue
		case header.Typeflag == gnuDumpDir:
			header.Typeflag = tar.TypeDir
		case !isKnownType(header.Typeflag):
			return failedAt(header.Name, fmt.Errorf("nestfs cannot read tar's type %q; unpack it with tar first",
				header.Typeflag))
		}
		data, isKept := s.apple.filter(header, archive)
		if !isKept {
			s.job.warn(header.Name, appleDoublesLeftOut)
			continue
		}
		if err := visit(s.entryOf(header, data)); err != nil {
			return err
		}
	}
}

// checkOnlyZeros tells an empty archive from a file that begins like one, as a disk's image does.
func checkOnlyZeros(rest io.Reader) error {
	for block := make([]byte, blockSize); ; {
		n, err := rest.Read(block)
		switch {
		case !bytes.Equal(block[:n], zeros[:n]):
			return errors.New("the input has data, but no archive's header; " + mustBeTar)
		case err == io.EOF || errors.Is(err, gzip.ErrHeader):
			return nil
		case err != nil:
			return fmt.Errorf("read the archive: %w", err)
		}
	}
}

func isKnownType(flag byte) bool {
	return flag >= tar.TypeReg && flag <= tar.TypeCont || flag == tar.TypeGNUSparse
}

// An endWatcher notices a stream that stops between two files, which the tar package accepts.
type endWatcher struct {
	io.Reader
	reached bool
	count   int64
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.count += int64(n)
	w.reached = w.reached || n == 0 && err == io.EOF
	return n, err
}

func (s *tarSource) entryOf(h *tar.Header, data io.Reader) *Entry {
	// As in tar, an absolute name is taken from the destination.
	clean := func(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }
	e := &Entry{
		Path: clean(h.Name), Mode: h.FileInfo().Mode(), UID: uint32(h.Uid), GID: uint32(h.Gid), Mtime: h.ModTime,
		major: uint32(h.Devmajor), minor: uint32(h.Devminor), xattrs: map[string][]byte{}, unpacked: true,
	}
	switch {
	case h.Typeflag == tar.TypeLink:
		e.sameAs = clean(h.Linkname)
	case h.Typeflag == tar.TypeSymlink:
		e.Target = h.Linkname
	case e.Mode.IsRegular():
		e.Size, e.content = h.Size, streamed{data, h.Size}
	}
	for key, value := range h.PAXRecords {
		if name, isUsers := strings.CutPrefix(key, paxXattr+xattrPrefix); isUsers {
			e.xattrs[xattrUnescaper.Replace(name)] = []byte(value)
		} else if strings.HasPrefix(key, paxXattr) || strings.HasPrefix(key, "SCHILY.acl.") {
			s.job.warn(e.Path, otherXattrsDropped)
		}
	}
	return e
}

// streamed is content that can be read once. Holes come as zeros.
type streamed struct {
	io.Reader
	size int64
}

func (s streamed) extents() ([]extent, error) { return wholeFile(s.size), nil }

func (s streamed) read(extents []extent, take func(chunk) error) error {
	for piece := range pieces(extents) {
		c := newChunk(piece)
		if _, err := io.ReadFull(s, c.data); err != nil {
			return fmt.Errorf("the archive is cut short or damaged: %w", err)
		}
		if err := take(c); err != nil {
			return err
		}
	}
	return nil
}
