//go:build linux

// Package status is the page at /. Anyone who can reach the port can read it,
// so it names claims, and never a PV or a path.
package status

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/units"
	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/inventory"
)

// maxRows bounds each table.
const maxRows = 500

//go:embed page.html
var pageText string

//go:embed refresh.js
var refreshScript string

// Config is what the page shows. Only Server and Metrics are required.
type Config struct {
	Server   *nfsserver.Server
	Metrics  prometheus.Gatherer
	Version  string
	ReadOnly bool
	// MountCommand is set for a standalone server, and Inventory for any other.
	MountCommand string
	Inventory    *inventory.Inventory
}

type handler struct {
	Config
	history *history
	started time.Time
	page    *template.Template
}

// New returns the page. It samples the metrics until ctx ends.
func New(ctx context.Context, c Config) http.Handler {
	h := &handler{Config: c, started: time.Now()}
	h.history = &history{metrics: c.Metrics, samples: []sample{{at: h.started}}}
	functions := template.FuncMap{"bytes": units.Bytes, "range_": units.Range}
	h.page = template.Must(template.New("").Funcs(functions).Parse(pageText))
	go h.history.keep(ctx)
	return h
}

type client struct {
	Address     netip.Addr
	Connections int
}

// A table is the rows that are shown, and how many there are in all.
type table[T any] struct {
	Rows  []T
	Total int
}

func cut[T any](rows []T) table[T] { return table[T]{rows[:min(len(rows), maxRows)], len(rows)} }

// A view is what the template is given.
type view struct {
	Version, MountCommand string
	ReadOnly              bool
	Uptime                time.Duration
	Script                template.JS
	Disk                  nfsserver.Disk
	Activity              activity
	Problems              table[problem]
	Claims                table[claim]
	Snapshots             table[inventory.Volume]
	Clients               table[client]
	Locks                 table[nfsserver.Lock]
}

func (h *handler) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "+
		"connect-src 'self'; script-src "+hashSource(refreshScript))
	_ = h.page.Execute(w, h.look()) // it fails only if the reader has gone
}

// hashSource is how a Content-Security-Policy allows one inline script.
func hashSource(script string) string {
	sum := sha256.Sum256([]byte(script))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (h *handler) look() view {
	activity := h.history.recent()
	health := checkup{
		standalone: h.MountCommand != "", readOnly: h.ReadOnly,
		disk: h.Server.Disk(), claims: h.claims(), errorsByStatus: activity.ErrorsByStatus,
	}
	var snapshots []inventory.Volume
	if h.Inventory != nil {
		snapshots, health.unserved = h.Inventory.Snapshots(), h.Inventory.Unserved()
	}
	return view{
		Version:      h.Version,
		MountCommand: h.MountCommand,
		ReadOnly:     h.ReadOnly,
		Uptime:       time.Since(h.started).Round(time.Second),
		Script:       template.JS(refreshScript),
		Disk:         health.disk,
		Activity:     activity,
		Problems:     cut(health.problems()),
		Claims:       cut(health.claims),
		Snapshots:    cut(snapshots),
		Clients:      cut(h.clients()),
		Locks:        cut(h.Server.Locks()),
	}
}

func (h *handler) claims() (claims []claim) {
	for _, v := range h.Server.Volumes() {
		v.Refresh()
		claims = append(claims, claim{v.Name(), v.Usage(), v.Condition()})
	}
	return claims
}

func (h *handler) clients() (clients []client) {
	connections := h.Server.Clients()
	for _, addr := range slices.SortedFunc(maps.Keys(connections), netip.Addr.Compare) {
		clients = append(clients, client{addr, connections[addr]})
	}
	return clients
}
