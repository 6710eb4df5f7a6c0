package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/units"
)

// A measured file is a row of du.
type measured struct {
	Name  string `json:"name"`
	Used  int64  `json:"used"`
	Files int64  `json:"files"`
}

func duCommand() *cobra.Command {
	var where sides.Claims
	var o output
	cmd := &cobra.Command{
		Use:   "du [NAMESPACE/]CLAIM[:PATH] | nfs://HOST[:PORT]/PATH",
		Short: "Show what fills a claim, with no pod and no mount",
		Long: `It lists a directory's entries by the room that they take on the disk, largest first. Holes take none,
and a file with several names counts once.`,
		Example: "nestfs du data\nnestfs du shop/db:logs", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return where.Look(cmd.Context(), args[0], func(at transfer.Place) error {
				parts, total, err := transfer.Measure(cmd.Context(), at)
				if err != nil {
					return err
				}
				return printUsage(cmd.OutOrStdout(), o, parts, total)
			})
		},
	}
	addClaimFlags(cmd.Flags(), &where)
	o.addFlag(cmd.Flags())
	return cmd
}

func printUsage(w io.Writer, o output, parts []transfer.Usage, total transfer.Usage) error {
	rows := []measured{}
	for _, part := range parts {
		rows = append(rows, measured{withSlash(part.Name, part.IsDir), part.Bytes, part.Files})
	}
	if o == "json" {
		return printJSON(w, struct {
			Entries []measured `json:"entries"`
			Used    int64      `json:"used"`
			Files   int64      `json:"files"`
		}{rows, total.Bytes, total.Files})
	}
	rows = append(rows, measured{"total", total.Bytes, total.Files})
	return printList(w, o, rows, "USED FILES NAME", func(m measured) []string {
		return []string{units.Bytes(m.Used), fmt.Sprint(m.Files), m.Name}
	})
}

// withSlash marks a directory's name.
func withSlash(name string, isDir bool) string {
	if isDir {
		return name + "/"
	}
	return name
}
