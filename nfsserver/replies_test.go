//go:build linux

package nfsserver

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

// The files are what release 5f52bec was sent, answered, and stored when it stopped.
func TestTheRepliesThatAnEarlierReleaseSavedAreRepeated(t *testing.T) {
	const saved = "testdata/replies-5f52bec"
	dir := t.TempDir()
	must.OK(t, os.CopyFS(filepath.Join(dir, DefaultStateDir), os.DirFS(saved)))
	f := serve(t, &fixture{config: Config{Dir: dir}})
	f.restart() // as if the first start had failed
	for _, name := range []string{"remove3", "remove4"} {
		call := must.Get(os.ReadFile(filepath.Join(saved, name+".call")))(t)
		reply := must.Get(os.ReadFile(filepath.Join(saved, name+".reply")))(t)
		must.Equal(t, name, string(f.server.rpc.Answer(call, loopback, loopback, false)), string(reply))
	}
}
