// Package sides gives the arguments of the commands for files their meaning: what is read, and where it lands.
// A side is a local path, a claim, a path on an NFS server, or a tar stream. Package transfer moves the files.
package sides

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/nfsserver/protocol"
)

// A Side is one end of a copy, as it was typed. It is a tar stream if all else is empty.
type Side struct {
	text             string
	local            string
	namespace, claim string
	address          string
	path             string // in the claim, or on the server at the address
}

var claimSide = regexp.MustCompile(`(?s)^(?:([a-z0-9][a-z0-9-]*)/)?([a-z0-9][a-z0-9.-]*):(.*)$`)

// Tar is the side of a tar stream.
var Tar = Side{text: "-"}

// Parse reads a local path, [NAMESPACE/]CLAIM:PATH, nfs://HOST[:PORT]/PATH or -.
func Parse(text string) (Side, error) {
	s := Side{text: text}
	match := claimSide.FindStringSubmatch(text)
	switch rest, isURL := strings.CutPrefix(text, "nfs://"); {
	case text == "":
		return s, errors.New("a path is empty")
	case text == "-":
	case isURL:
		host, path, _ := strings.Cut(rest, "/")
		at := url.URL{Host: host}
		if at.Hostname() == "" {
			return s, fmt.Errorf("%s names no server; write nfs://HOST[:PORT]/PATH", text)
		}
		s.address, s.path = net.JoinHostPort(at.Hostname(), cmp.Or(at.Port(), fmt.Sprint(protocol.NFSPort))), path
	case match != nil && filepath.VolumeName(text) == "":
		s.namespace, s.claim, s.path = match[1], match[2], match[3]
	default:
		var err error
		if s.local, err = resolveParents(text); err != nil {
			return s, fmt.Errorf("%q: %w", text, transfer.WithoutPath(err))
		}
	}
	return s, nil
}

// resolveParents follows a local path as far as its last "..". After a symbolic link, that
// leads elsewhere than the path's text suggests, and all else here goes by the text.
func resolveParents(local string) (string, error) {
	names := strings.Split(filepath.ToSlash(local), "/")
	for i, name := range slices.Backward(names) {
		if name == ".." {
			dir, err := filepath.EvalSymlinks(strings.Join(names[:i+1], "/"))
			rest := cmp.Or(strings.Join(names[i+1:], "/"), ".")
			return filepath.FromSlash(strings.TrimSuffix(dir, "/") + "/" + rest), err
		}
	}
	return local, nil
}

// ParseClaim reads [NAMESPACE/]CLAIM, with or without a colon and a path.
func ParseClaim(text string) (Side, error) {
	if !strings.Contains(text, ":") {
		text += ":"
	}
	s, err := Parse(text)
	if err == nil && !s.IsRemote() {
		err = fmt.Errorf("%q is no claim; write [NAMESPACE/]CLAIM or nfs://HOST[:PORT]/PATH",
			strings.TrimSuffix(text, ":"))
	}
	return s, err
}

// ParseRemote reads sides that must each be [NAMESPACE/]CLAIM:PATH or nfs://HOST[:PORT]/PATH.
func ParseRemote(texts []string) (all []Side, _ error) {
	for _, text := range texts {
		s, err := Parse(text)
		if err != nil {
			return nil, err
		} else if !s.IsRemote() {
			return nil, fmt.Errorf("%q is not in a claim; write [NAMESPACE/]CLAIM:PATH or nfs://HOST[:PORT]/PATH", text)
		}
		all = append(all, s)
	}
	return all, nil
}

// IsClaim reports whether the side is in a claim.
func (s Side) IsClaim() bool { return s.claim != "" }

// IsRemote reports whether the side is in a claim or on a server.
func (s Side) IsRemote() bool { return s.claim != "" || s.address != "" }

func (s Side) mustBeDir() bool {
	return strings.HasSuffix(s.text, "/") || strings.HasSuffix(s.text, "/.")
}

// climbs reports whether a remote path has "..". The name before that may be a link, or
// missing, so the directory that the text leads to is not one to delete by.
func (s Side) climbs() bool { return slices.Contains(strings.Split(s.path, "/"), "..") }

// cleaned returns the side with the shortest form of its path.
func (s Side) cleaned() Side {
	if s.local != "" {
		return s.withPath(filepath.Clean(s.local))
	}
	return s.withPath(path.Clean("/" + s.path)[1:])
}

// parent returns the side of the directory that s is in. A top is its own parent.
func (s Side) parent() Side { return s.child("..").cleaned() }

// child returns the side of a name in the directory s.
func (s Side) child(name string) Side {
	if s.local != "" {
		return s.withPath(filepath.Join(s.local, name))
	}
	return s.withPath(path.Join(s.path, name))
}

// withPath returns the side of another path on the same machine, server or claim.
func (s Side) withPath(to string) Side {
	if s.local != "" {
		return Side{text: to, local: to}
	}
	s.text, s.path = strings.TrimSuffix(s.text, s.path)+to, to
	return s
}

// baseName is the name that the side has in a directory that it is copied to. "." stands for its contents.
func (s Side) baseName() string {
	name := path.Base(s.path)
	if s.local != "" {
		name = filepath.Base(s.local)
	}
	if name == "/" || name == ".." || name == string(filepath.Separator) {
		return "."
	}
	return name
}
