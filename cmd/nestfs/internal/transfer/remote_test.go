//go:build linux

package transfer_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"testing"

	gonfs "github.com/willscott/go-nfs"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/session"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestWhatAServerLosesBeforeItsCommitIsWrittenAgain(t *testing.T) {
	s, file, data := copytest.Serve(t, copytest.Options{NoNFS4: true}), t.TempDir()+"/f", []byte("precious")
	must.OK(t, os.WriteFile(file, data, 0o644))
	url := s.Relay(copytest.AtCall(t, gonfs.NFSProcedureWrite, 1, func(func() []byte) []byte {
		const unstable, verifierBeforeRestart = 0, 1
		written := copytest.Words(0, 0, 0, uint32(len(data)), unstable)
		return binary.BigEndian.AppendUint64(written, verifierBeforeRestart)
	}))
	cp.Succeeds(t, file, url)
	copytest.HasContent(t, s.Dir+"/f", data)
}

func TestAListingGoesOnAfterAnEmptyPage(t *testing.T) {
	s, tree, out := copytest.Serve(t, copytest.Options{NoNFS4: true}), copytest.OddTree(t), t.TempDir()
	cp.Succeeds(t, tree, s.URL(""))
	emptyPage := copytest.Words(0, 0, 0, 0, 0, 0) // a success with no attributes, verifier, entry or end
	once := copytest.AtCall(t, gonfs.NFSProcedureReadDirPlus, 1, func(func() []byte) []byte { return emptyPage })
	cp.Succeeds(t, s.Relay(once)+"tree", out)
	copytest.SameTree(t, out+"/tree", tree)

	always := func(procedure gonfs.NFSProcedure, forward func() []byte) []byte {
		if procedure == gonfs.NFSProcedureReadDirPlus {
			return emptyPage
		}
		return forward()
	}
	cp.Refuses(t, nil, "neither goes on with the listing nor ends it", s.Relay(always)+"tree", out)
}

func TestACopyCarriesOnAfterEachLostReply(t *testing.T) {
	s, tree := copytest.Serve(t, copytest.Options{NoNFS4: true}), copytest.OddTree(t)
	for _, procedure := range []gonfs.NFSProcedure{
		gonfs.NFSProcedureMkDir, gonfs.NFSProcedureCreate, gonfs.NFSProcedureSymlink, gonfs.NFSProcedureMkNod,
		gonfs.NFSProcedureLink, gonfs.NFSProcedureRename,
	} {
		url := s.Relay(copytest.AtCall(t, procedure, 1, func(forward func() []byte) []byte {
			forward()
			return nil
		}))
		if said := cp.Succeeds(t, tree, url+procedure.String()); said != "" {
			t.Error(said)
		}
		copytest.SameTree(t, s.Dir+"/"+procedure.String(), tree)
	}
}

func TestADateThatVersion3LacksIsNamed(t *testing.T) {
	s := copytest.Serve(t, copytest.Options{NoNFS4: true})
	for year, nearest := range map[int]int{1960: 1970, 2110: 2106} {
		name := fmt.Sprint(year)
		must.Contains(t, cp.Succeeds(t, copytest.DatedTree(t, year)+"/"+name+"/f", s.URL(name)),
			"become the nearest", name)
		if info, err := os.Stat(s.Dir + "/" + name); err != nil || info.ModTime().UTC().Year() != nearest {
			t.Fatalf("%d did not become %d: %v", year, nearest, err)
		}
		copytest.SetTime(t, s.Dir+"/"+name, copytest.InYear(year))
		must.Contains(t, cp.Succeeds(t, s.URL(name), t.TempDir()), "may lie beyond", name)
	}
	tree := copytest.DatedTree(t, 2040, 2100)
	if said := cp.Succeeds(t, tree, s.URL("within")); said != "" {
		t.Error(said)
	}
	copytest.SameTree(t, s.Dir+"/within", tree)
}

func TestAnImageThatIsCutShortIsLeftBlank(t *testing.T) {
	const size = 4 << 20
	s, job := copytest.Serve(t, copytest.Options{}), transfer.Job{InFlight: 1}
	job.Warn = func(loss string) { t.Error(loss) }
	copytest.WriteAt(t, s.Dir+"/image", size, nil)
	dial := func(context.Context) (net.Conn, error) { return net.Dial("tcp", "127.0.0.1:"+s.Port) }
	server := must.Get(session.Connect(t.Context(), dial, func() bool { return false }))(t)
	defer server.Close()
	sink, err := transfer.OverImage(must.Get(job.Remote(server, "image"))(t), size)
	must.OK(t, err)
	err = job.Copy(t.Context(), job.FromTar(bytes.NewReader(copytest.HalfOfAFile(t, "data.img"))), sink)
	must.Contains(t, fmt.Sprint(err), "cut short")
	copytest.HasContent(t, s.Dir+"/image", make([]byte, size))
}
