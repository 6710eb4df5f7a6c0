package sides

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/nestfs/nestfs/nfsserver/hardclient"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

// Mount connects to a side that is to be mounted, and returns the handle of its file.
// The client waits for its server for as long as that takes, even if the server refuses
// it meanwhile: to give up would lose what is unwritten.
func (c Claims) Mount(
	ctx context.Context, s Side, a Access, warn func(string),
) (*hardclient.Client, nfsclient.Handle, error) {
	r, err := c.routeTo(ctx, s, a)
	if err != nil {
		return nil, "", err
	}
	client, err := hardclient.Connect(ctx, hardclient.Config{Dial: r.dial, Program: "mount", Warn: warn})
	if errors.Is(err, hardclient.ErrNoVersion42) {
		err = fmt.Errorf("%w, which a mount needs; turn version 4 on, or use cp and sync", err)
	}
	if err != nil {
		return nil, "", r.explain(err)
	}
	root, err := r.mount(ctx, client)
	if err != nil {
		client.Close()
		return nil, "", err
	}
	return client, root, nil
}

func (r *route) mount(ctx context.Context, client *hardclient.Client) (nfsclient.Handle, error) {
	s := r.side
	switch {
	case r.opened.Image != "":
		return "", fmt.Errorf("%s is a Block claim, which has no files to mount; copy its image with cp", s.claim)
	case s.IsClaim() && !r.opened.SharesLocks:
		return "", fmt.Errorf("the server of %s is too old to share locks with a mount; upgrade it", s.claim)
	}
	root, err := client.As(ctx, hardclient.User{}).Mount(path.Join(r.top(), path.Clean("/"+s.path)))
	if err != nil {
		return "", fmt.Errorf("%s: %w; name a directory that the server has, with no link in its path", s.text, err)
	}
	return root, nil
}
