package transfer

import (
	"context"
	"sync"
)

// listAhead directories of each level are listed before their turn, which hides the way to a distant server.
const listAhead = 8

// inTurn visits directories in order, each with its listing.
func inTurn[Dir, Listing any](
	ctx context.Context, dirs []Dir, list func(Dir) (Listing, error), visit func(Dir, Listing) error,
) error {
	var started []func() (Listing, error)
	for i, dir := range dirs {
		for _, later := range dirs[i+len(started) : min(i+listAhead, len(dirs))] {
			result := sync.OnceValues(func() (Listing, error) { return list(later) })
			go func() { _, _ = result() }() // its turn takes both
			started = append(started, result)
		}
		listing, err := started[0]()
		started[0], started = nil, started[1:]
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			err = visit(dir, listing)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
