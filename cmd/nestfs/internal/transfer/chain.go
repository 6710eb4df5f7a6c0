package transfer

import "context"

// A Chain is several trees as one source, so that one copy has files of them all under way. None may be a stream.
type Chain []Source

func (Chain) isStream() bool { return false }

func (c Chain) walk(ctx context.Context, visit func(*Entry) error) error {
	for _, tree := range c {
		if err := tree.walk(ctx, visit); err != nil {
			return err
		}
	}
	return nil
}
