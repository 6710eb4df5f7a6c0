//go:build linux

package rpc

import (
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Replay is what a retransmission gets.
type Replay uint8

const (
	// RunAgain runs the call again.
	RunAgain Replay = iota
	// Repeat repeats the first reply, as long as the cache has it. A program whose
	// successes must outlive that keeps them itself, by Call.Digest.
	Repeat
	// RepeatRecent is for calls that are so many that they would push out the
	// others' replies, and that do harm only by overtaking later ones.
	RepeatRecent
)

const (
	// Both are more than can run at once.
	maxReplies       = 16 << 10
	maxRecentReplies = 4 << 10

	replyLifetime = 2 * time.Minute
)

// A CallKey recognises a retransmission. It leaves out the caller's port,
// which changes when the caller reconnects through address translation.
type CallKey struct {
	Remote    netip.Addr `json:"remote"`
	XID       uint32     `json:"xid"`
	Procedure uint32     `json:"procedure"`
	Length    uint32     `json:"length"`
	Checksum  uint32     `json:"checksum"`
}

// A SavedReply is the answer to a call that must not run again.
type SavedReply struct {
	Call  CallKey `json:"call"`
	Reply []byte  `json:"reply"`
}

type cachedReply struct {
	SavedReply
	ended   atomic.Int64 // by the server's clock, or notEnded
	running sync.Mutex   // held until Reply is set
}

const notEnded = math.MaxInt64

func (r *cachedReply) expired(now int64) bool { return now-r.ended.Load() >= int64(replyLifetime) }

// replyCache holds the last limit replies, and those of all calls that are running.
type replyCache struct {
	limit int

	mu     sync.Mutex
	byCall map[CallKey]*cachedReply
	ring   []*cachedReply
	oldest int
}

// claim returns the entry for a call. If it is new, it is marked as running.
func (rc *replyCache) claim(key CallKey, now int64) (entry *cachedReply, isNew bool) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	entry = rc.byCall[key]
	if entry != nil && !entry.expired(now) {
		return entry, false
	}
	if rc.byCall == nil {
		rc.byCall = map[CallKey]*cachedReply{}
	}
	entry = &cachedReply{SavedReply: SavedReply{Call: key}}
	entry.ended.Store(notEnded)
	entry.running.Lock()
	rc.byCall[key] = entry
	if len(rc.ring) < rc.limit {
		rc.ring = append(rc.ring, entry)
		return entry, true
	}
	for skipped := 0; skipped < rc.limit && rc.ring[rc.oldest].ended.Load() == notEnded; skipped++ {
		rc.oldest = (rc.oldest + 1) % rc.limit
	}
	if old := rc.ring[rc.oldest]; rc.byCall[old.Call] == old {
		delete(rc.byCall, old.Call)
	}
	rc.ring[rc.oldest] = entry
	rc.oldest = (rc.oldest + 1) % rc.limit
	return entry, true
}

func (s *Server) runOnce(p *Program, c *Call) bool {
	args := c.Args.Rest()
	checksum := crc32.ChecksumIEEE(args[:min(len(args), 256)])
	key := CallKey{c.Remote, c.XID, c.Procedure, uint32(len(args)), checksum}
	cache := &s.replies
	if p.Replay(c.Procedure) == RepeatRecent {
		cache = &s.recentReplies
	}
	entry, isNew := cache.claim(key, s.clock.Load())
	if !isNew && !entry.running.TryLock() {
		c.Detach()
		entry.running.Lock()
	}
	defer entry.running.Unlock()
	if entry.Reply != nil {
		c.Reply.Buf = append(c.Reply.Buf[:0], entry.Reply...)
		return true
	}
	entry.ended.Store(notEnded)
	answered := s.run(p, c)
	entry.ended.Store(s.clock.Load())
	if answered && !c.Unfinished {
		entry.Reply = slices.Clone(c.Reply.Buf)
	}
	return answered
}

// RestoreReplies adds replies that an earlier process saved to the cache.
func (s *Server) RestoreReplies(saved []SavedReply) {
	for _, r := range saved {
		if len(r.Reply) < markSize {
			continue
		}
		entry, isNew := s.replies.claim(r.Call, s.clock.Load())
		if isNew {
			entry.Reply = r.Reply
			entry.ended.Store(s.clock.Load())
			entry.running.Unlock()
		}
	}
}
