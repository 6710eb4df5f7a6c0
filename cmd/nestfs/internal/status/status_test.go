//go:build linux

package status

import (
	"context"
	"fmt"
	"html"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/must"
)

// A fixture is a server with one claim of 1Mi, in the directory pvc-secret.
type fixture struct {
	t             *testing.T
	dir           string
	server        *nfsserver.Server
	volume        *nfsserver.Volume
	page, metrics http.Handler
}

func serve(t *testing.T, bytes int, o nfsserver.ExportOptions) *fixture {
	f := &fixture{t: t, dir: t.TempDir()}
	must.OK(t, os.Mkdir(filepath.Join(f.dir, "pvc-secret"), 0o777))
	must.OK(t, os.WriteFile(f.file(), []byte(strings.Repeat("x", bytes)), 0o666))
	f.start(o)
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) file() string { return filepath.Join(f.dir, "pvc-secret", "file") }

func (f *fixture) start(o nfsserver.ExportOptions) {
	registry := prometheus.NewRegistry()
	var err error
	f.server, err = nfsserver.Open(
		nfsserver.Config{Dir: f.dir, Metrics: registry, Logger: slog.New(slog.DiscardHandler)})
	must.OK(f.t, err)
	f.volume, err = f.server.OpenVolume(nfsserver.VolumeConfig{Dir: "pvc-secret", Name: "team/data", Limit: 1 << 20})
	must.OK(f.t, err)
	must.OK(f.t, f.volume.Export("/pvc-secret", o))
	f.page = New(f.t.Context(), Config{Server: f.server, Metrics: registry})
	f.metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (f *fixture) stop() { must.OK(f.t, f.server.Shutdown(context.Background())) }

// await returns a handler's text once that has all the parts.
func (f *fixture) await(h http.Handler, parts ...string) (text string) {
	f.t.Helper()
	for _, part := range parts {
		for deadline := time.Now().Add(time.Minute); !strings.Contains(text, part); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				f.t.Fatalf("no %q in:\n%s", part, text)
			}
			reply := httptest.NewRecorder()
			h.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
			text = html.UnescapeString(reply.Body.String())
		}
	}
	if strings.Contains(text, "pvc-secret") || strings.Contains(text, f.dir) {
		f.t.Fatalf("a path is given away in:\n%s", text)
	}
	return text
}

func TestAFullClaimIsStillFullAfterARestart(t *testing.T) {
	f := serve(t, 1<<20, nfsserver.ExportOptions{})
	f.await(f.page, "The claim team/data is full.")
	f.stop()
	f.start(nfsserver.ExportOptions{})
	f.await(f.metrics, `nestfs_volume_used_bytes{volume="team/data"} 1.048576e+06`)
	page := f.await(f.page, "The claim team/data is full.", "1Mi of 1Mi")
	if strings.Index(page, "is full") > strings.Index(page, "The last minute") {
		t.Error("the verdict does not come first")
	}
}

func TestFilesDeletedOnTheDiskStopBeingCounted(t *testing.T) {
	t.Parallel()
	watched, scraped := serve(t, 1<<20, nfsserver.ExportOptions{}), serve(t, 1<<20, nfsserver.ExportOptions{})
	for _, f := range []*fixture{watched, scraped} {
		must.OK(t, f.volume.Count(t.Context()))
		must.OK(t, os.Remove(f.file()))
	}
	watched.await(watched.page, "<td>0 of 1Mi")
	scraped.await(scraped.metrics, `nestfs_volume_used_bytes{volume="team/data"} 0`)
}

func TestAReadOnlyClaimSaysSo(t *testing.T) {
	f := serve(t, 1<<20, nfsserver.ExportOptions{ReadOnly: true})
	f.await(f.page, "1Mi of 1Mi", "team/data <small>read-only")
}

func TestAMissingDirectoryAndItsFailedMountsAreShown(t *testing.T) {
	f := serve(t, 0, nfsserver.ExportOptions{})
	port, err := f.server.Listen(nfsserver.NFS, "127.0.0.1", 0)
	must.OK(t, err)
	must.OK(t, f.volume.Count(t.Context()))
	must.OK(t, os.RemoveAll(filepath.Dir(f.file())))
	c, err := nfsclient.Dial(t.Context(), fmt.Sprint("127.0.0.1:", port), 0)
	must.OK(t, err)
	defer c.Close()
	if _, err := c.Mount("/pvc-secret/below"); err == nil {
		t.Fatal("the mount worked")
	}
	f.await(f.page, "team/data has lost its directory", "Mounts that were refused in the last minute: 1",
		"<dd>1 <small>")

	moved := filepath.Join(t.TempDir(), "moved")
	must.OK(t, os.Rename(f.dir, moved))
	defer func() { must.OK(t, os.Rename(moved, f.dir)) }()
	f.await(f.page, "The data directory is gone", "<title>1 problem")
}

func TestWhatCountsAsAProblem(t *testing.T) {
	used := func(bytes int64, c nfsserver.Condition) []claim {
		return []claim{{"a/b", nfsserver.Usage{Limit: 1 << 30, Bytes: bytes, Counted: true}, c}}
	}
	disk := func(size, free int64) nfsserver.Disk { return nfsserver.Disk{Bytes: size, FreeBytes: free} }
	var writable nfsserver.Condition
	for rule, c := range map[string]struct {
		checkup
		want string
	}{
		"room is none":          {checkup{claims: used(1<<29, writable), disk: disk(1<<40, 1<<35)}, ""},
		"nor are users' errors": {checkup{errorsByStatus: map[string]int{"EACCES": 5}}, ""},
		"nor is a full archive": {checkup{claims: used(1<<30, nfsserver.Condition{ReadOnly: true})}, ""},
		"nor is a full CD":      {checkup{readOnly: true, disk: disk(1<<30, 0)}, ""},
		"little room warns":     {checkup{claims: used(1000<<20, writable)}, "false The claim a/b is 97% full."},
		"less than a write":     {checkup{claims: used(1<<30-9000, writable)}, "true The claim a/b is full."},
		"a standalone export":   {checkup{claims: used(1<<30, writable), standalone: true}, "true The export is full."},
		"a full disk":           {checkup{disk: disk(1<<30, 0)}, "true The server's disk is full."},
		"a lost volume":         {checkup{unserved: []string{"a/b"}}, "true The claim a/b cannot be served."},
		"failures precede others": {
			checkup{disk: disk(1<<30, 1<<25), errorsByStatus: map[string]int{"EIO": 2}},
			"true Calls that met an I/O error in the last minute: 2. " +
				"false The server's disk is nearly full: 32Mi of 1Gi is free.",
		},
	} {
		var got []string
		for _, p := range c.problems() {
			got = append(got, fmt.Sprint(p.Failing, " ", p.What))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", rule, got, c.want)
		}
	}
}

func TestThePageRefreshesByAScriptThatItsPolicyAllows(t *testing.T) {
	f := serve(t, 0, nfsserver.ExportOptions{})
	reply := httptest.NewRecorder()
	f.page.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	_, rest, _ := strings.Cut(reply.Body.String(), "<script>")
	script, _, _ := strings.Cut(rest, "</script>")
	if policy := reply.Header().Get("Content-Security-Policy"); !strings.Contains(policy, hashSource(script)) {
		t.Errorf("%s does not allow:\n%s", policy, script)
	}
	if strings.Count(pageText, `http-equiv="refresh"`) != strings.Count(pageText, `<noscript><meta http-equiv`) {
		t.Error("the page reloads, which clears a selection")
	}
}

// luminance is that of WCAG 2, for a colour such as 1a2b3c.
func luminance(hex string) (sum float64) {
	for i, weight := range []float64{0.2126, 0.7152, 0.0722} {
		n, _ := strconv.ParseUint(hex[2*i:2*i+2], 16, 8)
		sum += weight * math.Pow((float64(n)/255+0.055)/1.055, 2.4)
	}
	return sum
}

func TestTextStandsOutInBothColourSchemes(t *testing.T) {
	papers := regexp.MustCompile(`--paper: #(\w{6})`).FindAllStringSubmatch(pageText, -1)
	for _, name := range []string{"quiet", "good", "warning", "failing"} {
		inks := regexp.MustCompile("--"+name+`: #(\w{6})`).FindAllStringSubmatch(pageText, -1)
		if len(inks) != 2 || len(papers) != 2 {
			t.Fatalf("%s has %d colours on %d backgrounds", name, len(inks), len(papers))
		}
		for i := range inks {
			ink, paper := luminance(inks[i][1])+0.05, luminance(papers[i][1])+0.05
			if contrast := max(ink, paper) / min(ink, paper); contrast < 4.5 {
				t.Errorf("%s on #%s has a contrast of %.1f", inks[i][0], papers[i][1], contrast)
			}
		}
	}
}
