//go:build linux

package receipts

import "slices"

// A Receipt says how far one call has got. Only the caller that has claimed it may use it.
type Receipt struct {
	book *Book
	record
	// claimed is closed when the receipt is released. Book.mu guards it.
	claimed chan struct{}
	// repeat says that the claim is that of a later copy of the call.
	repeat bool
}

// Claim returns a call's receipt, which the caller must release. If another copy
// of the call is running, Claim calls willWait and waits for that to end. A doubt
// about the call must have been settled.
func (b *Book) Claim(c Call, volume uint64, willWait func()) *Receipt {
	for {
		r, busy := b.tryClaim(c, volume)
		if r != nil {
			return r
		}
		willWait()
		<-busy
	}
}

func (b *Book) tryClaim(c Call, volume uint64) (_ *Receipt, busy <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.byKey[c.Key]
	switch {
	case r != nil && r.claimed != nil:
		return nil, r.claimed
	case r != nil && r.state == done && !b.expired(r):
		r.repeat = true
	default:
		r = &Receipt{book: b, record: record{Call: c, volume: volume, place: b.takePlace()}}
		b.byKey[c.Key] = r
	}
	r.claimed = make(chan struct{})
	return r, nil
}

// Outcome returns what came of the call, if an earlier copy of it has run.
func (r *Receipt) Outcome() (outcome []byte, isRepeat bool) { return r.body, r.repeat }

// Intend records what the call is about to do, in at most MaxBody bytes.
func (r *Receipt) Intend(intent []byte) { r.write(inDoubt, intent) }

// Confirm records what came of the call, in at most MaxBody bytes.
func (r *Receipt) Confirm(outcome []byte) { r.write(done, outcome) }

// Cancel records that the call did nothing after all.
func (r *Receipt) Cancel() { r.write(blank, nil) }

func (r *Receipt) write(s state, body []byte) {
	r.state, r.body, r.written = s, body, r.book.now()
	if r.place != noPlace {
		r.book.file.write(&r.record)
	}
}

// Release ends the claim. Only a receipt that was confirmed is kept.
func (r *Receipt) Release() {
	b := r.book
	b.mu.Lock()
	defer b.mu.Unlock()
	close(r.claimed)
	r.claimed = nil
	switch {
	case r.repeat:
	case r.state == done:
		b.keep(r)
	default:
		b.forget(r)
	}
}

// A Doubt is a call that an earlier process began, and may or may not have carried out.
type Doubt struct {
	Key     Key
	Intent  []byte
	receipt *Receipt
}

// Doubts returns those of a volume that are not settled yet.
func (b *Book) Doubts(volume uint64) (doubts []Doubt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.doubtsByVolume[volume] {
		doubts = append(doubts, Doubt{r.Key, r.body, r})
	}
	return doubts
}

// IsSettled reports whether someone has called Settle.
func (d Doubt) IsSettled() bool {
	b := d.receipt.book
	b.mu.Lock()
	defer b.mu.Unlock()
	return d.receipt.state != inDoubt
}

// Settle records the call's outcome, which is nil if it did nothing. Only the first verdict counts.
func (d Doubt) Settle(outcome []byte) {
	r, b := d.receipt, d.receipt.book
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.state != inDoubt {
		return
	}
	b.doubtsByVolume[r.volume] = slices.DeleteFunc(b.doubtsByVolume[r.volume], func(o *Receipt) bool { return o == r })
	if outcome == nil {
		r.Cancel()
		b.forget(r)
		return
	}
	r.Confirm(outcome)
	b.keep(r)
}
