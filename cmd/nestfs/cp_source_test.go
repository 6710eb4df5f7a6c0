//go:build linux

package main

import (
	"errors"
	"os"
	"testing"
	"time"

	gonfs "github.com/willscott/go-nfs"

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

func TestALocalFileThatIsReplacedIsNotCutToItsOldLength(t *testing.T) {
	s, here := startRestartable(t, "--nfs4=false"), t.TempDir()
	must.OK(t, errors.Join(os.WriteFile(here+"/f", mebibytes(1, "o"), 0o644), os.Mkdir(s.dir+"/to", 0o755),
		os.WriteFile(here+"/next", mebibytes(2, "n"), 0o644)))
	replace := func() error { return os.Rename(here+"/next", here+"/f") }
	url := s.relay(beforeCall(t, gonfs.NFSProcedureCreate, 1, replace))
	refuses(t, nil, "it was replaced", "cp", here+"/f", url+"to")
	hasNames(t, s.dir+"/to")
}

func TestAFileThatIsWrittenMeanwhileIsCopiedAsOneVersionOrNotAtAll(t *testing.T) {
	s, old := startRestartable(t, "--nfs4=false"), mebibytes(4, "o")
	for name, c := range map[string]struct {
		change  func(file string) error
		refusal string
	}{
		"rewritten": {func(f string) error { return overwrite(f, 0, mebibytes(4, "n")) }, "it changed"},
		"longer":    {func(f string) error { return overwrite(f, 0, mebibytes(5, "n")) }, "it changed"},
		"shorter":   {func(f string) error { return os.Truncate(f, 1) }, "it changed"},
		"appended":  {func(f string) error { return overwrite(f, 4<<20, []byte("a line")) }, ""},
	} {
		for _, procedure := range []gonfs.NFSProcedure{gonfs.NFSProcedureWrite, gonfs.NFSProcedureRead} {
			t.Run(name+" at a "+procedure.String(), func(t *testing.T) {
				from, to := t.TempDir(), s.dir+"/"+name+procedure.String()
				inVolume := to[len(s.dir)+1:]
				must.OK(t, os.Mkdir(to, 0o755))
				url := s.relay(beforeCall(t, procedure, 2, func() error { return c.change(from + "/f") }))
				args := []string{"cp", "--in-flight=1", from + "/f", url + inVolume}
				if procedure == gonfs.NFSProcedureRead {
					from, to = to, from
					args[2], args[3] = url+inVolume+"/f", to
				}
				must.OK(t, os.WriteFile(from+"/f", old, 0o644))
				setTime(t, from+"/f", time.Unix(1e9, 0))
				if c.refusal == "" {
					succeed(t, args...)
					hasContent(t, to+"/f", old)
				} else {
					refuses(t, nil, c.refusal, args...)
					hasNames(t, to)
				}
			})
		}
	}
}
