//go:build linux

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nestfs/nestfs/test/copytest"
	"github.com/nestfs/nestfs/test/must"
)

func TestDuListsTheLargestFirstAndCountsAFileOnce(t *testing.T) {
	inBothVersions(t, func(t *testing.T, s *restartable) {
		top := s.dir + "/v/"
		copytest.Write(t, top, "b/c/small")
		copytest.WriteAt(t, top+"sparse\n", 1<<30, nil)
		must.OK(t, os.WriteFile(top+"a", copytest.Mebibytes(1, "a"), 0o644),
			os.WriteFile(top+"b/c/f", copytest.Mebibytes(2, "f"), 0o644), os.Link(top+"b/c/f", top+"b/link"),
			os.Link(top+"b/c/f", top+"link"))
		table := regexp.MustCompile(" +").ReplaceAllString(succeed(t, "du", s.url("v")), " ")
		must.Contains(t, table, "USED FILES NAME\n2",
			"Mi 4 b/\n1Mi 1 a\n0 0 link\n0 1 \"sparse\\n\"\n3", "Mi 7 total\n")

		var got struct {
			Entries []measured
			Used    int
		}
		must.OK(t, json.Unmarshal([]byte(succeed(t, "du", s.url("v"), "-o", "json")), &got))
		want := strings.Fields(string(copytest.Pipe(t, nil, exec.Command("du", "-sB1", top))))[0]
		must.Equal(t, "the total, beside the system's du", strconv.Itoa(got.Used), want)
		must.Equal(t, "the second entry", got.Entries[1], measured{"a", 1 << 20, 1})
		must.Contains(t, succeed(t, "du", s.url("v/a")), "1Mi   1      a\n", "1Mi   1      total\n")
		refuses(t, nil, "no such file", "du", s.url("missing"))
	})
}
