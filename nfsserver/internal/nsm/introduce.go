//go:build linux

package nsm

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"net/netip"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/xdr"
)

// An agent introduces itself in two calls. It asks for a challenge, which holds the
// server's time, and then signs that with its machine's name and uptime. An agent
// talks to any server that a pod has mounted, so it shows no secret, and nothing
// that it says could later pass for another restart.

const challengeSize = 8 + sha256.Size

// ErrNotRecorded reports that a server refused an introduction, or could not record it.
var ErrNotRecorded = errors.New("the server did not take the notice; its log says why")

// challenge holds a time and a proof that this process gave it to that address.
func (p *program) challenge(at time.Time, caller netip.Addr) []byte {
	stamp := binary.BigEndian.AppendUint64(nil, uint64(at.UnixMilli()))
	mac := hmac.New(sha256.New, p.secret[:])
	mac.Write(stamp)
	mac.Write(caller.AsSlice())
	return mac.Sum(stamp)
}

// statement is what an agent signs.
func statement(client string, uptime time.Duration, challenge []byte) []byte {
	var e xdr.Encoder
	e.Text("nestfs: this machine has been up for")
	e.Text(client)
	e.Uint64(uint64(uptime))
	e.Fixed(challenge)
	return e.Buf
}

func (p *program) introduce(c *rpc.Call, client string) error {
	uptime, challenge := decodeUptime(&c.Args), c.Args.Fixed(challengeSize)
	key, signature := c.Args.Fixed(ed25519.PublicKeySize), c.Args.Fixed(ed25519.SignatureSize)
	if err := c.Args.Err(); err != nil {
		return err
	}
	c.Detach()
	asked := time.UnixMilli(int64(binary.BigEndian.Uint64(challenge)))
	isGenuine := hmac.Equal(challenge, p.challenge(asked, c.Remote)) &&
		ed25519.Verify(key, statement(client, uptime, challenge), signature)
	settled := false
	c.Status = failed
	if isGenuine {
		var err error
		settled, err = p.Introduced(Notice{client, c.Remote, asked.Add(-uptime)}, Key(key))
		if err == nil {
			c.Status = succeeded
		}
	}
	c.Reply.Uint32(c.Status)
	c.Reply.Bool(settled)
	return nil
}

// Introduce tells a nestfs server that a client has an agent with this key, and how
// long the client has been up. Unless the server has settled which locks are older
// than that, it should be told again. From any other server it gets rpc.ErrNoProcedure.
func Introduce(
	c *rpc.Client, client string, key ed25519.PrivateKey, uptime func() (time.Duration, error),
) (settled bool, _ error) {
	var challenge []byte
	err := c.Do(rpc.Request{
		Procedure: procedure(procChallenge),
		Args:      func(e *xdr.Encoder) { e.Text(client) },
		Results:   func(d *xdr.Decoder) { challenge = append(challenge, d.Fixed(challengeSize)...) },
	})
	if err != nil {
		return false, err
	}
	// Measured after the challenge's time, it puts the start too early, which spares locks.
	up, err := uptime()
	if err != nil {
		return false, err
	}
	var status uint32
	err = c.Do(rpc.Request{
		Procedure: procedure(procIntroduce),
		Args: func(e *xdr.Encoder) {
			e.Text(client)
			e.Uint64(uint64(up))
			e.Fixed(challenge)
			e.Fixed(key.Public().(ed25519.PublicKey))
			e.Fixed(ed25519.Sign(key, statement(client, up, challenge)))
		},
		Results: func(d *xdr.Decoder) { status, settled = d.Uint32(), d.Bool() },
	})
	if err == nil && status != succeeded {
		return false, ErrNotRecorded
	}
	return settled, err
}
