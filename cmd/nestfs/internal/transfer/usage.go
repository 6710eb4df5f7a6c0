package transfer

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// A Usage is the room that a file takes, with all below it.
type Usage struct {
	Name  string
	IsDir bool
	// Files counts directories too.
	Bytes, Files int64
}

// Measure returns the usage of each entry of the directory at a place on a server, largest first, and
// that of the whole. A file with several names counts once, for the first entry by name that has it.
func Measure(ctx context.Context, p Place) (parts []Usage, total Usage, _ error) {
	top, err := p.find(p.Name)
	if err != nil {
		return nil, total, err
	}
	children := []found{top}
	if top.Mode.IsDir() {
		total = Usage{Bytes: top.used, Files: 1}
		if children, err = top.children(); err != nil {
			return nil, total, err
		}
	}
	// namesLeft has the files that have been counted, and have names yet to come.
	namesLeft := map[fileID]uint64{}
	for _, child := range children {
		part := Usage{Name: child.Path, IsDir: child.Mode.IsDir()}
		err := visitUpwards(ctx, []found{child}, 1, func(f found) error {
			switch left := namesLeft[f.id]; {
			case left == 1:
				delete(namesLeft, f.id)
			case left > 1:
				namesLeft[f.id]--
			default:
				part.Bytes, part.Files = part.Bytes+f.used, part.Files+1
				if f.names > 1 && !f.Mode.IsDir() {
					namesLeft[f.id] = f.names - 1
				}
			}
			return nil
		})
		if err != nil {
			return nil, total, err
		}
		parts, total.Bytes, total.Files = append(parts, part), total.Bytes+part.Bytes, total.Files+part.Files
	}
	slices.SortFunc(parts, func(a, b Usage) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Name, b.Name))
	})
	return parts, total, nil
}
