// Package admin is how operators' commands reach a running server: HTTP over a
// socket in its state directory, which only the server's user can open.
package admin

import (
	"net/http"
	"time"

	"github.com/nestfs/nestfs/nfsserver"
)

// Timeout bounds a request. It allows for counting large volumes.
const Timeout = 10 * time.Minute

// The requests. A command and its server can be of different releases.
var (
	listLocks    = route{http.MethodGet, "/locks"}
	releaseLocks = route{http.MethodPost, "/locks/release"}
	listVolumes  = route{http.MethodGet, "/volumes"}
	restore      = route{http.MethodPost, "/volumes/restore"}
	purge        = route{http.MethodPost, "/volumes/purge"}
	openVolume   = route{http.MethodPost, "/volumes/open"}
	syncDisk     = route{http.MethodPost, "/sync"}
)

type route struct{ method, path string }

// A Lock is a lock, with the Node that holds it if that is known.
type Lock struct {
	nfsserver.Lock
	Node   string `json:"node,omitempty"`
	Server string `json:"server,omitempty"` // the client fills it in
}

// An Opening asks for a volume to be served over the connection that asks.
type Opening struct {
	Volume string
	// Token is random, and names the export. With the same one, handles outlast a new connection.
	Token    string
	ReadOnly bool
	// Instant asks for a copy as of one instant, which ends with the connection.
	Instant bool
}

// Opened says what the connection serves.
type Opened struct {
	// Path is the export's.
	Path string `json:"path"`
	// A Block volume has the name and the size of its image.
	Image     string `json:"image,omitempty"`
	ImageSize int64  `json:"imageSize,omitempty"`
}

// openedHeader holds Opened, as JSON, in the reply after which the connection speaks NFS.
const openedHeader = "Nestfs-Opened"

// openTimeout bounds the making of an instant copy.
const openTimeout = 2 * time.Hour
