package transfer

import (
	"context"
	"errors"
	"path"
	"syscall"
)

// errTop says that a directory is the top of a volume, and so has no name to lose.
var errTop = errors.New("it is the top of a volume")

// Remove removes what is at a place on a server, and all below it. It follows no symbolic link.
func (j *Job) Remove(ctx context.Context, p Place) error {
	p, err := p.inParent()
	if err != nil {
		return err
	}
	return j.remove(ctx, removal{p, p.Name})
}

// Empty removes all that is in the directory at a place on a server.
func (j *Job) Empty(ctx context.Context, p Place) error { return j.remove(ctx, removal{p, "."}) }

func (j *Job) remove(ctx context.Context, r removal) error {
	sink, err := j.Into(r.top.Parent(), false)
	if err != nil {
		return err
	}
	return j.Copy(ctx, r, sink)
}

// IsTop reports whether a place on a server is the top of what the server exports there.
func IsTop(p Place) (bool, error) {
	_, err := p.inParent()
	if err == errTop {
		return true, nil
	}
	return false, err
}

// inParent returns a place on a server as a name in the directory above it.
func (p Place) inParent() (Place, error) {
	if p.Name != "." {
		return p, nil
	}
	if len(p.route) == 0 {
		return p, errTop
	}
	last := len(p.route) - 1
	above, err := p.job.Remote(p.dir.(remoteDir).Session, path.Join(p.route[:last]...))
	if err == errNotExported {
		return p, errTop
	} else if err != nil {
		return p, err
	}
	parent, parentErr := above.find(".")
	self, selfErr := p.find(".")
	if err := errors.Join(parentErr, selfErr); err != nil {
		return p, err
	}
	if parent.id.device != self.id.device {
		return p, errTop
	}
	above.Name = p.route[last]
	return above, nil
}

// A removal is a Source that takes a tree away, but for a top that is called ".".
type removal struct {
	top Place
	as  string
}

func (removal) isStream() bool { return false }

func (r removal) walk(ctx context.Context, visit func(*Entry) error) error {
	top, err := r.top.find(r.as)
	if err != nil {
		return err
	}
	return visitUpwards(ctx, []found{top}, 0, func(f found) error {
		if f.Path == "." {
			return nil
		}
		return visit(deletionOf(f.Entry))
	})
}

// visitUpwards visits some files of a server and all below them, each directory after what is in it.
// It lists a directory whole before it visits any of it, so a visit may remove its file.
func visitUpwards(ctx context.Context, files []found, depth int, visit func(found) error) error {
	var dirs []found
	for _, f := range files {
		switch {
		case !f.Mode.IsDir():
			if err := visit(f); err != nil {
				return err
			}
		case depth > maxDepth:
			return failedAt(f.Path, errTooDeep)
		default:
			dirs = append(dirs, f)
		}
	}
	return inTurn(ctx, dirs, childrenUnlessGone, func(dir found, children []found) error {
		if err := visitUpwards(ctx, children, depth+1, visit); err != nil {
			return err
		}
		return visit(dir)
	})
}

// childrenUnlessGone takes a directory that has just been removed for an empty one.
func childrenUnlessGone(dir found) ([]found, error) {
	children, err := dir.children()
	if errors.Is(err, syscall.ESTALE) {
		return nil, nil
	}
	return children, err
}
