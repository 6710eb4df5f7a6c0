//go:build linux

package snapshots

import (
	"context"
	"sync"
	"time"

	"github.com/nestfs/nestfs/provisioner/internal/catalog"
)

const (
	// maxSnapshotCopies run at once. Others wait, and show a later instant.
	maxSnapshotCopies = 4
	// minRetryDelay is the shortest pause before a failed copy is tried again.
	minRetryDelay = 5 * time.Second
)

// jobs runs copies in the background, at most one for each content.
type jobs struct {
	slots chan struct{}
	// ended brings a content's name when its job has ended.
	ended chan string

	mu        sync.Mutex
	byContent map[string]*copyJob
}

type copyJob struct {
	cancel context.CancelFunc
	done   chan struct{}
	// These are set before done is closed.
	err     error
	retryAt time.Time
}

func newJobs() *jobs {
	return &jobs{
		slots:     make(chan struct{}, maxSnapshotCopies),
		ended:     make(chan string),
		byContent: map[string]*copyJob{},
	}
}

// ensure starts a content's job, unless that is running or has lately failed.
// It returns the failure, if there is one. The job lasts until runCtx ends.
func (j *jobs) ensure(runCtx context.Context, content string, work func(context.Context) error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if old := j.byContent[content]; old != nil {
		select {
		case <-old.done:
		default:
			return nil
		}
		if time.Now().Before(old.retryAt) {
			return old.err
		}
	}
	ctx, cancel := context.WithCancel(runCtx)
	job := &copyJob{cancel: cancel, done: make(chan struct{})}
	j.byContent[content] = job
	go func() {
		defer cancel()
		j.run(ctx, job, work)
		close(job.done)
		select {
		case j.ended <- content:
		case <-ctx.Done():
		}
	}()
	return nil
}

func (j *jobs) run(ctx context.Context, job *copyJob, work func(context.Context) error) {
	select {
	case j.slots <- struct{}{}:
		defer func() { <-j.slots }()
	case <-ctx.Done():
		return
	}
	began := time.Now()
	job.err = work(ctx)
	job.retryAt = time.Now().Add(max(minRetryDelay, catalog.RetryDelayFactor*time.Since(began)))
}

// stop ends a content's job, if it has one, and forgets it.
func (j *jobs) stop(ctx context.Context, content string) error {
	j.mu.Lock()
	job := j.byContent[content]
	j.mu.Unlock()
	if job == nil {
		return nil
	}
	job.cancel()
	select {
	case <-job.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.byContent, content)
	return nil
}
