//go:build linux

package daemon

import (
	"fmt"
	"strings"
	"testing"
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
