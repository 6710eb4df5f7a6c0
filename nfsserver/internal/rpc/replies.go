//go:build linux

package rpc

import (
	"hash/crc32"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	maxReplies    = 16 << 10
	replyLifetime = 2 * time.Minute
	// Only the latest replies can have been lost with their connections.
	maxSavedReplies = 4 << 10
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
	at      int64
	running sync.Mutex // held until Reply is set
}

// replyCache holds the last maxReplies replies to Program.Once procedures.
type replyCache struct {
	mu     sync.Mutex
	byCall map[CallKey]*cachedReply
	ring   []*cachedReply
	oldest int
}

// claim returns the entry for a call. If it is new, it is marked as running.
func (rc *replyCache) claim(key CallKey, now int64) (entry *cachedReply, isNew bool) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if entry = rc.byCall[key]; entry != nil && now-entry.at < int64(replyLifetime) {
		return entry, false
	}
	if rc.byCall == nil {
		rc.byCall = map[CallKey]*cachedReply{}
	}
	entry = &cachedReply{SavedReply: SavedReply{Call: key}, at: now}
	entry.running.Lock()
	rc.byCall[key] = entry
	if len(rc.ring) < maxReplies {
		rc.ring = append(rc.ring, entry)
		return entry, true
	}
	if old := rc.ring[rc.oldest]; rc.byCall[old.Call] == old {
		delete(rc.byCall, old.Call)
	}
	rc.ring[rc.oldest] = entry
	rc.oldest = (rc.oldest + 1) % maxReplies
	return entry, true
}

func (s *Server) runOnce(p *Program, c *Call) bool {
	args := c.Args.Rest()
	key := CallKey{c.Remote, c.XID, c.Procedure, uint32(len(args)), crc32.ChecksumIEEE(args[:min(len(args), 256)])}
	entry, isNew := s.replies.claim(key, s.clock.Load())
	if !isNew && !entry.running.TryLock() {
		c.Detach()
		entry.running.Lock()
	}
	defer entry.running.Unlock()
	if entry.Reply != nil {
		c.Reply.Buf = append(c.Reply.Buf[:0], entry.Reply...)
		return true
	}
	answered := s.run(p, c)
	if answered && !c.Unfinished {
		entry.Reply = slices.Clone(c.Reply.Buf)
	}
	return answered
}

// Replies returns the latest cached replies, for the next process to restore.
func (s *Server) Replies() []SavedReply {
	rc := &s.replies
	rc.mu.Lock()
	defer rc.mu.Unlock()
	entries := slices.Concat(rc.ring[rc.oldest:], rc.ring[:rc.oldest])
	var saved []SavedReply
	for _, entry := range entries[max(0, len(entries)-maxSavedReplies):] {
		if s.clock.Load()-entry.at < int64(replyLifetime) && entry.running.TryLock() {
			if entry.Reply != nil {
				saved = append(saved, entry.SavedReply)
			}
			entry.running.Unlock()
		}
	}
	return saved
}

// RestoreReplies adds what Replies returned to the cache.
func (s *Server) RestoreReplies(saved []SavedReply) {
	for _, r := range saved {
		if len(r.Reply) < markSize {
			continue
		}
		if entry, isNew := s.replies.claim(r.Call, s.clock.Load()); isNew {
			entry.Reply = r.Reply
			entry.running.Unlock()
		}
	}
}
