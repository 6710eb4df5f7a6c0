package transfer

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
)

// An Action is what a sync does with a name in its destination.
type Action string

// The actions. Only Send moves data.
const (
	Send   Action = "send"   // anything but a directory or a hard link
	Create Action = "create" // a directory, or a further name of a file
	Update Action = "update" // the mode, the owner, the time or the attributes
	Delete Action = "delete"
	Skip   Action = "skip" // what was to be sent, until the destination refused its type
	// enter is for a directory that only leads to changes.
	enter Action = "enter"
)

// SyncOptions say how a sync differs from the default.
type SyncOptions struct {
	// Delete removes from the destination what the source does not have.
	Delete bool
	// DryRun changes nothing.
	DryRun bool
	// Exclude has what is left alone on both sides.
	Exclude []Pattern
}

// A Plan has the differences between two trees. Its memory grows with their number.
type Plan struct {
	// Unchanged counts the files that are alike, but for directories.
	Unchanged int
	// In writes a directory comes before what is in it, and in deletions after.
	writes, deletions []*Entry
	// blocked says that a deletion must make way for a write.
	blocked bool
}

// Changes yields each action, with the file that it is for.
func (p *Plan) Changes(yield func(Action, *Entry) bool) {
	for _, e := range slices.Concat(p.writes, p.deletions) {
		if e.action != enter && !yield(e.action, e) {
			return
		}
	}
}

// Sync makes the tree at one place like that at another, and returns what that took. A directory
// that exists at the top keeps its own attributes. Any other source gets the name of the place to.
//
// Nothing is deleted until all that is to be sent has been read. Deletions come last, unless they
// must free a name or room. The files are then read once to prove that they can be, and again to send them.
func (j *Job) Sync(ctx context.Context, from, to Place, o SyncOptions) (*Plan, error) {
	plan, err := j.compare(ctx, from, to, o)
	if err != nil || o.DryRun {
		return plan, err
	}
	if plan.blocked {
		return plan, j.deleteFirst(ctx, plan, from, to)
	}
	err = j.apply(ctx, plan.writes, from, to)
	if err == nil {
		return plan, j.apply(ctx, plan.deletions, from, to)
	}
	if isFull := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT); !isFull || len(plan.deletions) == 0 {
		return plan, err
	}
	rest, err := j.compare(ctx, from, to, o)
	if err != nil {
		return plan, err
	}
	return plan, j.deleteFirst(ctx, rest, from, to)
}

func (j *Job) deleteFirst(ctx context.Context, plan *Plan, from, to Place) error {
	if err := j.Copy(ctx, entries(plan.writes), nowhere{}); err != nil {
		return err
	}
	if err := j.apply(ctx, plan.deletions, from, to); err != nil {
		return err
	}
	return j.apply(ctx, plan.writes, from, to)
}

// apply makes some of a plan's changes.
func (j *Job) apply(ctx context.Context, changes []*Entry, from, to Place) error {
	if len(changes) == 0 {
		return nil
	}
	if from.Name != "." {
		to = to.Parent()
	}
	// A top that is read-only is opened for the changes, and then gets its own attributes back.
	top, err := to.Stat()
	isClosed := err == nil && top.Mode.IsDir() && top.Mode&0o700 != 0o700 && from.Name == "."
	if isClosed {
		top.Path = "."
		changes = slices.Concat([]*Entry{top}, changes)
	}
	sink, err := j.Into(to, isClosed)
	if err != nil {
		return err
	}
	return j.Copy(ctx, entries(changes), sink)
}

// entries are a Source that can be copied more than once.
type entries []*Entry

func (entries) isStream() bool { return false }

func (all entries) walk(_ context.Context, visit func(*Entry) error) error {
	for _, e := range all {
		next := *e
		next.planned = e
		if err := visit(&next); err != nil {
			return err
		}
	}
	return nil
}

// nowhere is a Sink that only reads.
type nowhere struct{}

func (nowhere) put(e *Entry) error {
	if e.content == nil {
		return nil
	}
	return readAll(e.content, func(c chunk) error {
		c.free()
		return nil
	})
}

func (nowhere) finish(bool) error { return nil }

// deletionOf returns the entry that takes a file's name away.
func deletionOf(e *Entry) *Entry {
	return &Entry{Path: e.Path, Mode: e.Mode & fs.ModeType, Size: e.Size, action: Delete}
}
