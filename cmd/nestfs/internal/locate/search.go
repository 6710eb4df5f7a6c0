// Package locate finds the servers that a command is for, on this machine or in pods, and makes clients of them.
package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/provisioner/lookup"
)

// A Search says which servers a command is for.
type Search struct {
	Dir, StateDir string
	// OnlyLocal reports whether the user has named one of those, and so means no other server.
	OnlyLocal func() bool
	Cluster   cluster.Config
	// Namespace is "" for all.
	Namespace string
}

// Servers returns the server on this machine if one is named or running, and otherwise those of the cluster.
func (s *Search) Servers(ctx context.Context) ([]admin.Client, error) {
	local := admin.Local(s.Dir, s.StateDir)
	conn, localErr := local.Dial(ctx)
	if localErr == nil {
		conn.Close()
	}
	if !errors.Is(localErr, admin.ErrNoServer) || s.OnlyLocal() {
		return []admin.Client{local}, localErr
	}
	api, err := s.Cluster.Connect(cluster.Timeout)
	if errors.Is(err, cluster.ErrNone) {
		return nil, localErr
	} else if err != nil {
		return nil, err
	}
	pods, err := lookup.Servers(ctx, api.Client, s.Namespace)
	if err == nil && len(pods) == 0 {
		err = errors.New("there is no nestfs server here or in the cluster; check --dir, --context and --namespace")
	}
	var servers []admin.Client
	for _, pod := range pods {
		servers = append(servers, InPod(api, pod))
	}
	return servers, err
}

// AskAll asks the servers at once. It returns what those that answered said, and why the others did not.
func AskAll[T any](
	ctx context.Context, servers []admin.Client, ask func(admin.Client, context.Context) ([]T, error),
) ([]T, error) {
	answers, failures := make([][]T, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() { answers[i], failures[i] = ask(server, ctx) })
	}
	asking.Wait()
	return slices.Concat(answers...), errors.Join(failures...)
}

// Volume finds the volume or snapshot of a name, and refuses a name that fits several.
func (s *Search) Volume(ctx context.Context, name string) (admin.Volume, error) {
	servers, err := s.Servers(ctx)
	if err != nil {
		return admin.Volume{}, err
	}
	volumes, err := AskAll(ctx, servers, admin.Client.Volumes)
	volumes = slices.DeleteFunc(volumes, func(v admin.Volume) bool { return !isCalled(v, name) })
	switch {
	case len(volumes) == 1 && (err == nil || volumes[0].Name == name):
		return volumes[0], nil
	case err != nil:
		return admin.Volume{}, err // a server that did not answer may have another of that name
	case len(volumes) == 0:
		return admin.Volume{}, fmt.Errorf("%s: there is no such volume; nestfs volumes lists them", name)
	}
	var fitting []string
	for _, v := range volumes {
		fitting = append(fitting, fmt.Sprintf("%s (%s)", v.Name, v.State))
	}
	return admin.Volume{}, fmt.Errorf("%s fits several volumes; name one of %s", name, strings.Join(fitting, ", "))
}

// isCalled reports whether a name is a volume's own, or that of its claim or
// its VolumeSnapshot, with or without the namespace.
func isCalled(v admin.Volume, name string) bool {
	object := cmp.Or(v.Snapshot, v.Claim)
	_, bare, _ := strings.Cut(object, "/")
	return name != "" && slices.Contains([]string{v.Name, v.Archive, object, bare}, name)
}
