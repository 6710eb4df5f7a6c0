package transfer

import (
	"cmp"
	"errors"
	"io/fs"
)

// Mkdir makes the directory at a place, unless one is there. It belongs to the job's owner, if that is set.
func (j *Job) Mkdir(p Place) error {
	made, err := p.dir.mkdir(p.Name, impliedPerm)
	if errors.Is(err, fs.ErrExist) {
		old, err := p.Stat()
		if err != nil {
			return err
		}
		return checkIsDir(p.dir, old)
	} else if err != nil {
		return err
	}
	defer made.close()
	e, err := made.stat(".")
	if err != nil {
		return err
	}
	e.Path = p.Name
	e.UID, e.GID = j.ownerOf(e)
	return cmp.Or(made.finish(e), p.dir.finish(nil))
}
