package transfer

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	errTooDeep = fmt.Errorf("the tree is more than %d directories deep", maxDepth)
	errOutside = errors.New("that name leads outside the destination, so it is refused")
)

const temporariesStay = "unfinished files could not be removed, and are yours to delete"

// temporaryName is for a file until it is whole.
func temporaryName() string { return ".nestfs-cp-" + rand.Text() }

func namesIn(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// isPlainName reports whether a name can only mean an entry of its own directory.
func isPlainName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// isInside reports whether a path is "." or leads down from it.
func isInside(path string) bool {
	return path == "." || !slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool {
		return !isPlainName(name)
	})
}
