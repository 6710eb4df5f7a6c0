//go:build linux

package daemon

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestEveryNetworkOfAllowCounts(t *testing.T) {
	const both = "[10.0.0.0/8 192.168.1.5/32] []"
	for value, want := range map[string]string{
		"":                             "[] []",
		"10.0.0.0/8, 192.168.1.5":      both,
		"10.0.0.0/8 192.168.1.5":       both,
		`"10.0.0.0/8","192.168.1.5"`:   both,
		"10.0.0.0/8\r\n192.168.1.5\n":  both,
		"# a\n10.0.0.0/8\n192.168.1.5": both,
		"10.0.0.0/8\noffice":           `[10.0.0.0/8] [--allow has "office"`,
		"office\n10.0.0.0/8":           `--allow has "office"`,
		" ,":                           "--allow names no network",
	} {
		networks, warnings, err := parseAllow([]string{value})
		got := fmt.Sprint(networks, warnings)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", value, got, want)
		}
	}
}

func TestWhereAServerListens(t *testing.T) {
	for _, c := range []struct{ listen, provisioner, want string }{
		{"", "", "127.0.0.1 2049"},
		{"", "a/b", "0.0.0.0 2049"},
		{":12049", "", "0.0.0.0 12049"},
		{"[::1]", "", "::1 2049"},
		{"[::1]:12049", "a/b", "::1 12049"},
	} {
		o := Options{Listen: c.listen, Provisioner: c.provisioner, NFSPort: 2049, Given: given("dir")}
		must.OK(t, o.complete())
		if got := fmt.Sprintf("%s %d", o.Listen, o.NFSPort); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func given(flags ...string) func(string) bool {
	return func(flag string) bool { return slices.Contains(flags, flag) }
}
