//go:build linux

package clients

import "slices"

// A SavedReply outlives its session. A client whose session is gone sends its
// unanswered calls again in a new one, and those that had run would run twice.
type SavedReply struct {
	Call  SlotUse `json:"call"`
	Reply []byte  `json:"reply"`
}

// savedReplies holds the last maxSavedReplies. The caller locks.
type savedReplies struct {
	byUse map[SlotUse][]byte
	order []SlotUse // oldest first
}

func (sr *savedReplies) add(replies ...SavedReply) {
	if sr.byUse == nil {
		sr.byUse = map[SlotUse][]byte{}
	}
	for _, r := range replies {
		if len(sr.order) == maxSavedReplies {
			delete(sr.byUse, sr.order[0])
			sr.order = sr.order[1:]
		}
		sr.byUse[r.Call] = r.Reply
		sr.order = append(sr.order, r.Call)
	}
}

// replies returns those that the client asked us to keep.
func (s *session) replies() (replies []SavedReply) {
	for i, sl := range s.slots {
		if sl.mustKeep && !sl.running && len(sl.reply) > 0 {
			use := SlotUse{s.id, uint32(i), sl.sequence, sl.fingerprint}
			replies = append(replies, SavedReply{use, slices.Clone(sl.reply)})
		}
	}
	return replies
}

// RestoreReplies takes replies that an earlier process saved.
func (t *Table) RestoreReplies(replies []SavedReply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.saved.add(replies...)
}
