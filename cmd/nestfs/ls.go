package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/units"
)

// A listed file is a row of ls.
type listed struct {
	Name     string    `json:"name"`
	Mode     string    `json:"mode"`
	UID      uint32    `json:"uid"`
	GID      uint32    `json:"gid"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	Target   string    `json:"target,omitempty"`
}

func lsCommand() *cobra.Command {
	var where sides.Claims
	var o output
	cmd := &cobra.Command{
		Use:     "ls [NAMESPACE/]CLAIM[:PATH] | nfs://HOST[:PORT]/PATH",
		Short:   "List a directory of a claim, with no pod and no mount",
		Example: "nestfs ls data\nnestfs ls shop/db:logs\nnestfs ls nfs://127.0.0.1/", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return where.Look(cmd.Context(), args[0], func(at transfer.Place) error {
				entries, err := transfer.List(at)
				if err != nil {
					return err
				}
				var files []listed
				for _, e := range entries {
					files = append(files, listed{e.Path, modeText(e.Mode), e.UID, e.GID, e.Size, e.Mtime, e.Target})
				}
				return printList(cmd.OutOrStdout(), o, files, "MODE OWNER SIZE MODIFIED NAME", listedRow)
			})
		},
	}
	addClaimFlags(cmd.Flags(), &where)
	o.addFlag(cmd.Flags())
	return cmd
}

func listedRow(f listed) []string {
	if f.Target != "" {
		f.Name += " -> " + f.Target
	}
	owner := fmt.Sprint(f.UID, ":", f.GID)
	return []string{f.Mode, owner, units.Bytes(f.Size), f.Modified.Format(time.DateTime), f.Name}
}

// modeText spells a mode as ls does.
func modeText(m fs.FileMode) string {
	text := []byte(m.Perm().String())
	text[0] = cmp.Or(map[fs.FileMode]byte{
		fs.ModeDir: 'd', fs.ModeSymlink: 'l', fs.ModeNamedPipe: 'p', fs.ModeSocket: 's',
		fs.ModeDevice: 'b', fs.ModeDevice | fs.ModeCharDevice: 'c',
	}[m.Type()], '-')
	for i, bit := range []fs.FileMode{fs.ModeSetuid, fs.ModeSetgid, fs.ModeSticky} {
		at, letters := 3+3*i, "sst"
		if text[at] == '-' {
			letters = "SST"
		}
		if m&bit != 0 {
			text[at] = letters[i]
		}
	}
	return string(text)
}
