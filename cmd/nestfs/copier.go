package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/units"
)

// A copier is what cp, backup and restore share.
type copier struct {
	sides.Copy
	chown string
	// aftermath, if not empty, is what the user must know if the command fails.
	aftermath string
}

// command gives a command the flags and the streams of a copy.
func (c *copier) command(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	cmd.Args, cmd.RunE = twoArguments, func(cmd *cobra.Command, args []string) error {
		if err := c.checkFlags(); err != nil {
			return err
		}
		ctx, stop := untilHangup(cmd.Context())
		defer stop()
		err := run(ctx, args)
		if err != nil && ctx.Err() != nil {
			err = errors.New("the copy was interrupted before it was complete")
		}
		if err != nil && c.aftermath != "" {
			return fmt.Errorf("%w. %s", err, c.aftermath)
		}
		return err
	}
	c.In, c.Out, c.Job.Warn, c.Watch = os.Stdin, os.Stdout, warn, c.showProgress
	addClaimFlags(cmd.Flags(), &c.Claims)
	cmd.Flags().IntVar(&c.Job.InFlight, "in-flight", transfer.DefaultInFlight,
		"copy up to this `number` of files at once; 1 to 64")
	return cmd
}

func twoArguments(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return fmt.Errorf("this takes two arguments; write %s %s", cmd.Root().DisplayName(), cmd.Use)
	}
	return nil
}

// untilHangup lets a copy tidy up when its terminal closes, unless nohup has it go on.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

func (c *copier) checkFlags() error {
	if c.Job.InFlight < 1 || c.Job.InFlight > 64 {
		return fmt.Errorf("--in-flight is %d; use 1 to 64", c.Job.InFlight)
	}
	user, group, _ := strings.Cut(c.chown, ":")
	var userErr, groupErr error
	c.Job.UID, userErr = parseOwner(user)
	c.Job.GID, groupErr = parseOwner(group)
	if userErr != nil || groupErr != nil {
		return fmt.Errorf("--chown is %q; use numbers, as in 1000 or 1000:1000", c.chown)
	}
	return nil
}

// parseOwner returns nil for "".
func parseOwner(text string) (*uint32, error) {
	if text == "" {
		return nil, nil
	}
	id, err := strconv.ParseUint(text, 10, 32)
	return new(uint32(id)), err
}

// showProgress keeps one line up to date on a terminal.
func (c *copier) showProgress() (stop func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	began := time.Now()
	show := func() {
		bytes := c.Job.Bytes.Load()
		fmt.Fprintf(os.Stderr, "\r%d files, %sB, %sB/s    ", c.Job.Files.Load(), units.Bytes(bytes),
			units.Bytes(int64(float64(bytes)/time.Since(began).Seconds())))
	}
	// The first pause leaves the line free for the warnings that a copy starts with.
	ticks, done := time.Tick(250*time.Millisecond), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticks:
				show()
			case <-done:
				return
			}
		}
	}()
	return func() {
		done <- struct{}{}
		show()
		fmt.Fprintln(os.Stderr)
	}
}
