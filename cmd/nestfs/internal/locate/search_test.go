//go:build linux

package locate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/test/must"
)

func TestANameMustFitOneVolume(t *testing.T) {
	const volumes = `[{"name": "pv-1", "claim": "shop/db"}, {"name": "pv-2", "claim": "blog/db"}]`
	dir := t.TempDir()
	socket, err := admin.Listen(dir)
	must.OK(t, err)
	list := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, volumes) })
	web := &httptest.Server{Listener: socket, Config: &http.Server{Handler: list}}
	web.Start()
	defer web.Close()
	search := Search{StateDir: dir, OnlyLocal: func() bool { return true }}
	for name, want := range map[string]string{
		"pv-1": "pv-1", "blog/db": "pv-2", "db": "db fits several",
		"logs": "logs: there is no such", "": ": there is no",
	} {
		v, err := search.Volume(t.Context(), name)
		got := v.Name
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", name, got, want)
		}
	}
}

func TestAServerThatFailsHidesNoOthersAnswer(t *testing.T) {
	servers := []admin.Client{{Server: "a"}, {Server: "away"}, {Server: "b"}}
	got, err := AskAll(t.Context(), servers, func(c admin.Client, _ context.Context) ([]string, error) {
		if c.Server == "away" {
			return nil, io.EOF
		}
		return []string{c.Server}, nil
	})
	if !slices.Equal(got, []string{"a", "b"}) || !errors.Is(err, io.EOF) {
		t.Errorf("got %q and %v", got, err)
	}
}
