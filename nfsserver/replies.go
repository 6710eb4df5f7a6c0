//go:build linux

package nfsserver

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/statefile"
)

// A release that had no receipts left its last replies in these files when it
// stopped, for versions 3 and 4. Its clients may still repeat those calls.
const (
	repliesFile     = "replies.json"
	slotRepliesFile = "sessions.json"
)

func loadReplies[T rpc.SavedReply | clients.SavedReply](s *state, name string, log *slog.Logger) []T {
	replies, err := statefile.Load[[]T](s.path(name), stateFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("calls that were cut off by the last stop may run twice", "error", err)
	}
	return replies
}

// expireReplies removes the files once the server has run for so long that no
// client needs them. A start that fails leaves them for the next.
func expireReplies(s *state) *time.Timer {
	return time.AfterFunc(receipts.Lifetime, func() {
		for _, name := range []string{repliesFile, slotRepliesFile} {
			_ = os.Remove(s.path(name)) // there is usually none, and one that stays does no harm
		}
	})
}
