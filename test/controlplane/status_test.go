//go:build controlplane

package controlplane

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/nfsserver/nfsclient"
	"github.com/nestfs/nestfs/test/internal/kube"
	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

// If SCREENSHOTS names a directory, this leaves a picture of each state there. The README's is healthy.png.
func TestTheStatusPageInChromium(t *testing.T) {
	if testing.Short() {
		t.Skip("Chromium is a large install")
	}
	rig.Need(t, "chromium")
	r, s := running(t)
	fill := func(claim string, mebibytes int) (*nfsclient.Client, nfsclient.Handle) {
		c, root := mount(t, s, r.Bind(kube.Claim{Name: claim, Class: r.Name}))
		file := rig.Put(t, c, root, "f", "")
		for i := range mebibytes {
			must.Get(c.Write(file, make([]byte, 1<<20), uint64(i)<<20, false))(t)
			rig.Content(t, c, file)
		}
		return c, file
	}
	fill("uploads", 38)
	fill("build-cache", 74)
	c, file := fill("postgres", 61)
	must.OK(t, c.Lock(file, nfsclient.Lock{Client: "worker2", Exclusive: true}, false))
	awaitPage(t, s, "healthy", "<h2>All is well</h2>", "74Mi of 100Mi")

	c, file = fill("logs", 100)
	must.OK(t, c.Lock(file, nfsclient.Lock{Client: "<img src=x>"}, false))
	awaitPage(t, s, "full", "The claim "+r.Name+"/logs is full.", `class="full" style="width: 100%"`,
		"<td>&lt;img src=x&gt;")

	must.OK(t, os.Rename(s.Dir, s.Dir+".moved"))
	defer func() { must.OK(t, os.Rename(s.Dir+".moved", s.Dir)) }()
	awaitPage(t, s, "failing", "The data directory is gone")
}

func awaitPage(t *testing.T, s *rig.Server, state string, parts ...string) {
	t.Helper()
	kube.Eventually(t, func() error {
		page := chromium(t, s, "--dump-dom")
		for _, part := range parts {
			if !strings.Contains(page, part) {
				return fmt.Errorf("the %s page lacks %q:\n%s", state, part, page)
			}
		}
		return nil
	})
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		chromium(t, s, "--screenshot="+filepath.Join(dir, state+".png"))
	}
}

func chromium(t *testing.T, s *rig.Server, action string) string {
	// The suite runs as root, for whom Chromium has no sandbox.
	return rig.Run(t, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir="+rig.Dir(t),
		"--window-size=980,760", "--hide-scrollbars", action, fmt.Sprint("http://127.0.0.1:", s.HTTPPort))
}
