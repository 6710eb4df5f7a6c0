//go:build linux

package transfer_test

import (
	"errors"
	"os"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

// overwrite writes into a file that exists.
func overwrite(name string, offset int64, data []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, offset)
	return errors.Join(err, f.Close())
}

// beforeCall acts just before the server runs a procedure's nth call.
func beforeCall(t *testing.T, wanted gonfs.NFSProcedure, nth int, act func() error) copytest.Meddler {
	return copytest.AtCall(t, wanted, nth, func(forward func() []byte) []byte {
		if err := act(); err != nil {
			t.Error(err)
		}
		return forward()
	})
}

func TestALocalFileThatIsReplacedIsNotCutToItsOldLength(t *testing.T) {
	s, here := copytest.Serve(t, copytest.Options{NoNFS4: true}), t.TempDir()
	must.OK(t, errors.Join(os.WriteFile(here+"/f", copytest.Mebibytes(1, "o"), 0o644), os.Mkdir(s.Dir+"/to", 0o755),
		os.WriteFile(here+"/next", copytest.Mebibytes(2, "n"), 0o644)))
	replace := func() error { return os.Rename(here+"/next", here+"/f") }
	url := s.Relay(beforeCall(t, gonfs.NFSProcedureCreate, 1, replace))
	cp.Refuses(t, nil, "it was replaced", here+"/f", url+"to")
	copytest.HasNames(t, s.Dir+"/to")
}

func TestAFileThatIsWrittenMeanwhileIsCopiedAsOneVersionOrNotAtAll(t *testing.T) {
	s, old := copytest.Serve(t, copytest.Options{NoNFS4: true}), copytest.Mebibytes(4, "o")
	for name, c := range map[string]struct {
		change  func(file string) error
		refusal string
	}{
		"rewritten": {func(f string) error { return overwrite(f, 0, copytest.Mebibytes(4, "n")) }, "it changed"},
		"longer":    {func(f string) error { return overwrite(f, 0, copytest.Mebibytes(5, "n")) }, "it changed"},
		"shorter":   {func(f string) error { return os.Truncate(f, 1) }, "it changed"},
		"appended":  {func(f string) error { return overwrite(f, 4<<20, []byte("a line")) }, ""},
	} {
		for _, procedure := range []gonfs.NFSProcedure{gonfs.NFSProcedureWrite, gonfs.NFSProcedureRead} {
			t.Run(name+" at a "+procedure.String(), func(t *testing.T) {
				from, to := t.TempDir(), s.Dir+"/"+name+procedure.String()
				inVolume := to[len(s.Dir)+1:]
				must.OK(t, os.Mkdir(to, 0o755))
				url := s.Relay(beforeCall(t, procedure, 2, func() error { return c.change(from + "/f") }))
				source, target := from+"/f", url+inVolume
				if procedure == gonfs.NFSProcedureRead {
					from, to = to, from
					source, target = url+inVolume+"/f", to
				}
				must.OK(t, os.WriteFile(from+"/f", old, 0o644))
				copytest.SetTime(t, from+"/f", time.Unix(1e9, 0))
				if c.refusal == "" {
					oneByOne.Succeeds(t, source, target)
					copytest.HasContent(t, to+"/f", old)
				} else {
					oneByOne.Refuses(t, nil, c.refusal, source, target)
					copytest.HasNames(t, to)
				}
			})
		}
	}
}
