package transfer

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/nestfs/nestfs/test/must"
)

// A foldingDir is a directory of empty files on a disk that ignores case and the form of an é.
type foldingDir []string

func (d foldingDir) entry(i int) *Entry { return &Entry{Path: d[i], id: fileID{inode: uint64(i)}} }

func (d foldingDir) list(visit func(found) error) error {
	for i := range d {
		if err := visit(found{Entry: d.entry(i)}); err != nil {
			return err
		}
	}
	return nil
}

func (d foldingDir) stat(name string) (*Entry, error) {
	compose := strings.NewReplacer("e\u0301", "é").Replace
	for i, listed := range d {
		if strings.EqualFold(compose(listed), compose(name)) {
			return d.entry(i), nil
		}
	}
	return nil, fs.ErrNotExist
}

func TestADiskThatFoldsNamesLosesNoFile(t *testing.T) {
	name := func(f *found) string {
		if f == nil {
			return ""
		}
		return path.Base(f.Path)
	}
	for _, c := range []struct{ from, to, want string }{
		{"README new", "readme old", "[README>readme new> >old]"},
		{"café", "cafe\u0301 old", "[café>cafe\u0301 >old]"},
		{"README readme", "readme", errSameName.Error()},
		{"README readme", "Readme", errSameName.Error()},
		{"README readme", "", errSameName.Error()},
	} {
		p := planner{job: &Job{InFlight: 2}, SyncOptions: SyncOptions{Delete: true}}
		p.traits = func() traits { return traits{ignoresCase: true} }
		dir := func(names string) *found {
			return &found{Entry: &Entry{Path: "."}, contents: foldingDir(strings.Fields(names))}
		}
		l, err := p.list(pair{from: dir(c.from), to: dir(c.to)})
		var pairs []string
		for _, next := range l.pairs {
			pairs = append(pairs, name(next.from)+">"+name(next.to))
		}
		must.Contains(t, fmt.Sprint(pairs, err), c.want)
	}
}

func TestTimesAreComparedAsFinelyAsTheDiskKeepsThem(t *testing.T) {
	at := func(milliseconds int64) time.Time { return time.UnixMilli(1e12 + milliseconds) }
	precise := at(9000).Add(1)
	for name, c := range map[string]struct {
		from, to, ctime time.Time
		isSame          bool
	}{
		"a disk of whole seconds has dropped a fraction": {at(1700), at(1000), at(9000), true},
		"but not a second":                         {at(2000), at(1000), at(9000), false},
		"FAT has rounded up":                       {at(700), at(2000), at(2000), true},
		"a precise disk would have kept a second":  {at(1000), at(0), precise, false},
		"and a nanosecond":                         {at(0).Add(1), at(0), precise, false},
		"a small ext4 has no date after 2038":      {time.Unix(1<<32, 0), time.Unix(1<<31-1, 0), at(0), true},
		"but would have kept one that is not late": {at(0), time.Unix(1<<31-1, 0), at(0), false},
	} {
		to := found{Entry: &Entry{Mtime: c.to, ctime: c.ctime}}
		p := pair{from: &found{Entry: &Entry{Mtime: c.from}}, to: &to, tick: tickOf([]found{to})}
		must.Equal(t, name, p.sameTime(), c.isSame)
	}
}

func TestExtendedAttributesAreComparedThoughClocksDisagree(t *testing.T) {
	for name, c := range map[string]struct {
		ahead      time.Duration
		shows      [2]func() bool
		isCompared bool
	}{
		"a little ahead":            {ahead: maxSkew, isCompared: true},
		"far ahead":                 {ahead: time.Hour, shows: [2]func() bool{func() bool { return false }}},
		"the local source has some": {time.Hour, [2]func() bool{0: func() bool { return true }}, true},
		"the local target has some": {time.Hour, [2]func() bool{1: func() bool { return true }}, true},
	} {
		now := time.Now()
		from := found{Entry: &Entry{ctime: now}, showsXattrs: c.shows[0]}
		to := found{Entry: &Entry{ctime: now.Add(c.ahead)}, showsXattrs: c.shows[1]}
		must.Equal(t, name, pair{from: &from, to: &to, tick: 1}.needsLoad(), c.isCompared)
	}
}
