package transfer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// An imageSink writes one file over a Block volume's image, which keeps its size and its attributes.
type imageSink struct {
	server
	image   nfsclient.Handle
	size    int64
	written bool
}

// OverImage returns a sink for the image at a place on a server.
func OverImage(p Place, size int64) (Sink, error) {
	d := p.dir.(remoteDir)
	image, _, err := d.lookup(p.Name)
	return &imageSink{server: d.server, image: image, size: size}, err
}

func (s *imageSink) put(e *Entry) error {
	switch {
	case e.content == nil || s.written:
		return errors.New("a Block claim takes one file, which becomes its image")
	case e.Size > s.size:
		return fmt.Errorf("it has %d bytes, and the claim only %d; grow the claim", e.Size, s.size)
	}
	s.written = true
	if err := s.blank(); err != nil {
		return err
	}
	e.Size = s.size
	return s.Overwrite(s.image, s.contentOf(e, keepAttributes))
}

func (s *imageSink) blank() error { return cmp.Or(s.resize(s.image, 0), s.resize(s.image, s.size)) }

// finish leaves no part of an image, which a pod could take for a whole one.
func (s *imageSink) finish(failed bool) error {
	if failed && s.written && s.blank() != nil {
		s.job.Warn("the claim holds only a part of the image; run the copy again before a pod uses it")
	}
	return nil
}
