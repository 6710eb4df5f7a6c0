package transfer

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Pattern matches paths below the top of a tree, as one of rsync's does.
type Pattern struct {
	// parts each match one name, but for anyNames.
	parts    []string
	onlyDirs bool
}

// anyNames is a part that matches any number of names.
const anyNames = "**"

// ParsePattern reads a pattern. It matches the end of a path, or the whole if it starts with a slash.
// One that ends with a slash matches only directories.
func ParsePattern(text string) (Pattern, error) {
	p := Pattern{parts: namesIn(strings.ReplaceAll(text, "[!", "[^")), onlyDirs: strings.HasSuffix(text, "/")}
	isAnchored := strings.HasPrefix(text, "/") || strings.HasPrefix(text, "./")
	p.parts = slices.DeleteFunc(p.parts, func(part string) bool { return part == "." })
	if len(p.parts) == 0 || slices.Contains(p.parts, "..") {
		return p, fmt.Errorf("the pattern %q names nothing in a tree; write one such as *.log or /build/", text)
	}
	for _, part := range p.parts {
		if _, err := path.Match(part, ""); err != nil {
			return p, fmt.Errorf(`the pattern %q is malformed; put \ before a [ or \ that is part of a name`, text)
		}
	}
	if p.parts[len(p.parts)-1] == anyNames {
		p.parts = append(p.parts, "*") // DIR/** is what is in DIR, and not DIR itself
	}
	if !isAnchored {
		p.parts = slices.Insert(p.parts, 0, anyNames)
	}
	return p, nil
}

func (p Pattern) matches(e *Entry) bool {
	if p.onlyDirs && !e.Mode.IsDir() {
		return false
	}
	names := namesIn(e.Path)
	// reaches[i] says that the parts so far match the first i names.
	reaches := make([]bool, len(names)+1)
	reaches[0] = true
	for _, part := range p.parts {
		if part == anyNames {
			for i := range names {
				reaches[i+1] = reaches[i+1] || reaches[i]
			}
			continue
		}
		for i, name := range slices.Backward(names) {
			reaches[i+1] = reaches[i] && matchesName(part, name)
		}
		reaches[0] = false
	}
	return reaches[len(names)]
}

func matchesName(part, name string) bool {
	matches, _ := path.Match(part, name) // ParsePattern has checked it
	return matches
}
