package transfer

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

func TestPatternsMatchAsInRsync(t *testing.T) {
	for text, c := range map[string]struct{ matches, misses string }{
		"*.log":      {"a.log .log d/e/a.log a.log/", "a.logs a.log/f"},
		".git":       {".git .git/ d/.git/", "a.git .github/"},
		"/build":     {"build build/", "d/build"},
		"./build":    {"build", "d/build"},
		"cache/":     {"cache/ d/cache/", "cache"},
		"d/*.o":      {"d/a.o e/d/a.o", "d/e/a.o dd/a.o"},
		"/d/**/f":    {"d/f d/e/f d/e/e/f", "f e/d/f"},
		"d/**":       {"d/f d/e/f", "d/"},
		"[!a]?":      {"bc", "ac b"},
		`\[x\]\*.go`: {"[x]*.go", "x.go [x]a.go"},
	} {
		p := must.Get(ParsePattern(text))(t)
		for paths, want := range map[string]bool{c.matches: true, c.misses: false} {
			for at := range strings.FieldsSeq(paths) {
				e := &Entry{Path: strings.TrimSuffix(at, "/")}
				if e.Path != at {
					e.Mode = fs.ModeDir
				}
				must.Equal(t, text+" on "+at, p.matches(e), want)
			}
		}
	}
	for text, want := range map[string]string{"": "names nothing", "/": "names nothing", "../a": "names nothing",
		"a[": "malformed", `a\`: "malformed"} {
		must.Contains(t, fmt.Sprint(must.ErrOf(ParsePattern(text))), want)
	}
}
