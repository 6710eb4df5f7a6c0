package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/locate"
)

// An output is the value of -o.
type output string

func (o *output) addFlag(flags *pflag.FlagSet) { flags.VarP(o, "output", "o", "text or json") }

func (*output) Type() string { return "format" }

func (o *output) String() string { return cmp.Or(string(*o), "text") }

func (o *output) Set(value string) error {
	if value != "text" && value != "json" {
		return errors.New("use text or json")
	}
	*o = output(value)
	return nil
}

// say tells what a command is doing. Standard output may be carrying its data.
func say(message string) { fmt.Fprintln(os.Stderr, "nestfs:", message) }

// warn tells of what is passed over, where there is no log.
func warn(message string) { say("warning: " + message) }

func printJSON[T any](w io.Writer, value T) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	return e.Encode(value)
}

// printList prints items as JSON, or as a table under a header, if it has one.
func printList[T any](w io.Writer, o output, items []T, header string, row func(T) []string) error {
	if o == "json" {
		return printJSON(w, append([]T{}, items...))
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if header != "" {
		fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	}
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			// Clients choose some of this text, and must not drive the terminal.
			if strings.ContainsFunc(cell, func(r rune) bool { return !unicode.IsPrint(r) }) {
				cells[i] = strconv.Quote(cell)
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// A serverTable is a list that each server gives a part of. Its rows end with their server,
// which is left out for one on this machine.
type serverTable[T any] struct {
	ask    func(admin.Client, context.Context) ([]T, error)
	header string
	row    func(T) []string
}

// printWith makes a command print the table, as does its subcommand list.
func (t serverTable[T]) printWith(cmd *cobra.Command, where *locate.Search) {
	var o output
	cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		servers, err := where.Servers(cmd.Context())
		if err != nil {
			return err
		}
		items, err := locate.AskAll(cmd.Context(), servers, t.ask)
		if err != nil && len(items) == 0 {
			return err
		}
		header, row := t.header+" SERVER", t.row
		if isLocal := servers[0].Server == ""; isLocal {
			header, row = t.header, func(item T) []string { return t.row(item)[:len(strings.Fields(t.header))] }
		}
		return errors.Join(printList(cmd.OutOrStdout(), o, items, header, row), err)
	}
	listing := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Hidden: true, Args: cobra.NoArgs, RunE: cmd.RunE}
	addSearchFlags(cmd.PersistentFlags(), where)
	o.addFlag(cmd.Flags())
	o.addFlag(listing.Flags())
	cmd.AddCommand(listing)
}

// lastFailure gives each of a command's failures a line. It returns the last, for main to print.
func lastFailure(failures []error) error {
	if len(failures) == 0 {
		return nil
	}
	for _, err := range failures[:len(failures)-1] {
		printFailure(err)
	}
	return failures[len(failures)-1]
}

func printFailure(err error) {
	fmt.Fprintln(os.Stderr, "nestfs:", strings.Join(strings.Fields(err.Error()), " "))
}
