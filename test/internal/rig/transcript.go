//go:build linux

package rig

import "sync"

const transcriptLimit = 1 << 20

// A transcript keeps the last mebibyte of a process's output, and can be read
// while the process writes.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = tail(t.text, transcriptLimit)
	return len(p), nil
}

func tail[T string | []byte](text T, n int) T { return text[max(0, len(text)-n):] }

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
