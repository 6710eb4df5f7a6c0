//go:build linux

package status

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The page covers about the last minute.
const (
	samplePeriod = 15 * time.Second
	samplesKept  = 4
)

// everyday are the statuses that are no sign of trouble: a name or an attribute
// that is not there, a lock that is taken, and the way back after a restart.
var everyday = []string{"ok", "ENOENT", "ENODATA", "denied", "badsession", "stale_clientid"}

// mountFailed stands for every status with which a version 3 mount is refused.
const mountFailed = "mount"

// A sample is the counters at one moment.
type sample struct {
	at             time.Time
	calls, seconds float64 // of NFS; a lock call may wait on purpose
	read, written  float64
	errorsByStatus map[string]float64
}

type history struct {
	metrics prometheus.Gatherer

	mu      sync.Mutex
	samples []sample // never empty
}

// keep samples the metrics until ctx ends.
func (h *history) keep(ctx context.Context) {
	_ = wait.PollUntilContextCancel(ctx, samplePeriod, false, func(context.Context) (bool, error) {
		s := h.take()
		h.mu.Lock()
		defer h.mu.Unlock()
		h.samples = append(h.samples[max(0, len(h.samples)+1-samplesKept):], s)
		return false, nil
	})
}

func (h *history) take() sample {
	s := sample{at: time.Now(), errorsByStatus: map[string]float64{}}
	families, _ := h.metrics.Gather() // it returns what it could gather
	for _, family := range families {
		for _, m := range family.GetMetric() {
			labels := map[string]string{}
			for _, pair := range m.GetLabel() {
				labels[pair.GetName()] = pair.GetValue()
			}
			switch name, count := family.GetName(), m.GetCounter().GetValue(); {
			case name == "nestfs_transferred_bytes_total" && labels["procedure"] == "read":
				s.read = count
			case name == "nestfs_transferred_bytes_total":
				s.written = count
			case name == "nestfs_calls_total" && labels["program"] == "mount" && labels["status"] != "ok":
				s.errorsByStatus[mountFailed] += count
			case labels["program"] != "nfs" && labels["program"] != "nfs4":
			case name == "nestfs_call_duration_seconds":
				s.calls += float64(m.GetHistogram().GetSampleCount())
				s.seconds += m.GetHistogram().GetSampleSum()
			case !slices.Contains(everyday, labels["status"]):
				s.errorsByStatus[labels["status"]] += count
			}
		}
	}
	return s
}

type activity struct {
	CallRate            float64
	Latency             time.Duration
	ReadRate, WriteRate int64
	Errors              int
	ErrorsByStatus      map[string]int
}

func (h *history) recent() activity {
	now := h.take()
	h.mu.Lock()
	then := h.samples[0]
	h.mu.Unlock()
	span, calls := max(now.at.Sub(then.at).Seconds(), 1), now.calls-then.calls
	a := activity{
		CallRate:       calls / span,
		Latency:        time.Duration((now.seconds - then.seconds) / max(calls, 1) * 1e9).Round(time.Microsecond),
		ReadRate:       int64((now.read - then.read) / span),
		WriteRate:      int64((now.written - then.written) / span),
		ErrorsByStatus: map[string]int{},
	}
	for status, count := range now.errorsByStatus {
		if n := int(count - then.errorsByStatus[status]); n > 0 {
			a.Errors += n
			a.ErrorsByStatus[status] = n
		}
	}
	return a
}
