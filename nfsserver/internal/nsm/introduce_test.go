//go:build linux

package nsm

import (
	"crypto/ed25519"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

func TestAnIntroductionCountsOnlyAsItWasSigned(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	node, asked := netip.MustParseAddr("127.0.0.2"), time.UnixMilli(1e12)
	var heard []Notice
	p := &program{Handlers: Handlers{Introduced: func(n Notice, _ string) (bool, error) {
		heard = append(heard, n)
		return true, nil
	}}}
	send := func(args []byte, from netip.Addr) {
		// Garbage is an error, and a refusal is not. Either way nothing must be heard.
		_ = p.serve(&rpc.Call{Procedure: procIntroduce, Remote: from, Args: xdr.NewDecoder(args)})
	}
	signed := func(challenge []byte) []byte {
		var e xdr.Encoder
		e.Text("node")
		e.Uint64(uint64(time.Hour))
		e.Fixed(challenge)
		e.Fixed(key.Public().(ed25519.PublicKey))
		e.Fixed(ed25519.Sign(key, statement("node", time.Hour, challenge)))
		return e.Buf
	}

	good := signed(p.challenge(asked, node))
	for at := range good {
		changed := slices.Clone(good)
		changed[at] ^= 1
		send(changed, node)
	}
	send(good, netip.MustParseAddr("127.0.0.3"))
	send(signed((&program{secret: [32]byte{1}}).challenge(asked, node)), node)
	if len(heard) > 0 {
		t.Fatalf("heard %v", heard)
	}
	send(good, node)
	if want := (Notice{"node", node, asked.Add(-time.Hour)}); len(heard) != 1 || heard[0] != want {
		t.Fatalf("heard %v, want %v however late it comes", heard, want)
	}
}
