package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
)

// A copyCommand is cp, backup or restore.
type copyCommand struct {
	claimFlags
	*cobra.Command
	job   transfer.Job
	chown string
	// instant reads a claim from a copy. restoring gives the top directory its attributes too.
	instant, restoring bool
	// mustBeEmpty refuses a destination that holds anything.
	mustBeEmpty bool
}

func newCopyCommand(use, short string, run func(c *copyCommand, args []string) error) *copyCommand {
	c := &copyCommand{}
	c.Command = &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			ctx, stop := untilHangup(c.Context())
			defer stop()
			c.SetContext(ctx)
			err := run(c, args)
			if err != nil && ctx.Err() != nil {
				return errors.New("the copy was interrupted before it was complete")
			}
			return err
		},
	}
	c.addFlags(c.Flags())
	c.Flags().IntVar(&c.job.InFlight, "in-flight", transfer.DefaultInFlight,
		"copy up to this `number` of files at once")
	c.job.Warn = func(loss string) { fmt.Fprintln(c.ErrOrStderr(), "nestfs: warning:", loss) }
	return c
}

// untilHangup lets a copy tidy up when its terminal closes, unless nohup has it go on.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

func cpCommand() *cobra.Command {
	c := newCopyCommand("cp FROM TO", "Copy files into or out of a claim, with no pod and no mount",
		func(c *copyCommand, args []string) error {
			from, fromErr := parseSide(args[0])
			to, toErr := parseSide(args[1])
			if err := cmp.Or(fromErr, toErr); err != nil {
				return err
			} else if !from.isRemote() && !to.isRemote() {
				return errors.New("neither side is a claim or a server; a claim needs a colon, as in CLAIM:PATH")
			}
			return c.copy(from, to)
		})
	c.Long = "Copy a file or a directory, as cp -a would. Each side is a local path, [NAMESPACE/]CLAIM:PATH,\n" +
		"nfs://HOST[:PORT]/PATH, or - for a tar stream."
	c.Flags().StringVar(&c.chown, "chown", "", "give every file this `UID[:GID]`")
	return c.Command
}

func (c *copyCommand) checkFlags() error {
	if c.job.InFlight < 1 || c.job.InFlight > 64 {
		return fmt.Errorf("--in-flight is %d; use 1 to 64", c.job.InFlight)
	}
	user, group, _ := strings.Cut(c.chown, ":")
	var userErr, groupErr error
	c.job.UID, userErr = parseOwner(user)
	c.job.GID, groupErr = parseOwner(group)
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

func (c *copyCommand) copy(from, to side) error {
	if err := c.checkFlags(); err != nil {
		return err
	}
	var source, target openSide
	var err error
	if !from.isTar() {
		source, err = c.open(c.Context(), &c.job, from, admin.Opening{ReadOnly: true, Instant: c.instant})
		if err != nil {
			return err
		}
		defer source.close()
	}
	if !to.isTar() {
		target, err = c.open(c.Context(), &c.job, to, admin.Opening{})
		if err != nil {
			return err
		}
		defer target.close()
		if target.session != nil {
			target.session.OutlastInterrupt()
		}
	}
	tree, sink, err := c.prepare(from, to, source, target)
	if err != nil {
		return err
	}
	stop := showProgress(c.ErrOrStderr(), &c.job)
	err = c.job.Copy(c.Context(), tree, sink)
	if err == nil && target.sync != nil {
		err = target.sync(c.Context())
	}
	stop()
	if errors.Is(err, syscall.ENOSPC) && to.claim != "" {
		return fmt.Errorf("%w; the claim %s or its server's disk is full, so grow it or delete files", err, to.claim)
	}
	return err
}
