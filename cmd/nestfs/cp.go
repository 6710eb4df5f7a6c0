package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/units"
)

func cpCommand() *cobra.Command {
	var c copier
	cmd := c.command(&cobra.Command{
		Use: "cp FROM TO", Short: "Copy files into or out of a claim, with no pod and no mount",
		Long: `It copies a file or a directory, as cp -a would. Each side is a local path, [NAMESPACE/]CLAIM:PATH,
nfs://HOST[:PORT]/PATH, or - for a tar stream.`,
		Example: `# into the claim data, as the directory fixtures
nestfs cp ./fixtures data:
# only what is in it, for the user that a pod runs as
nestfs cp ./fixtures/. data: --chown 999:999
# out of a claim in the namespace shop
nestfs cp shop/db:logs/today.log .
tar -c src | nestfs cp - data:unpacked
nestfs cp nfs://127.0.0.1/reports ./reports`,
	}, func(ctx context.Context, args []string) error {
		from, fromErr := sides.Parse(args[0])
		to, toErr := sides.Parse(args[1])
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		} else if !from.IsRemote() && !to.IsRemote() {
			return errors.New("neither side is a claim or a server; a claim needs a colon, as in CLAIM:PATH")
		}
		return c.Run(ctx, from, to)
	})
	cmd.Flags().StringVar(&c.chown, "chown", "", "give every file this `UID[:GID]`")
	return cmd
}

// A copier is what cp, backup and restore share.
type copier struct {
	sides.Copy
	chown string
}

// command gives a command the flags and the streams of a copy.
func (c *copier) command(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	cmd.Args, cmd.RunE = cobra.ExactArgs(2), func(cmd *cobra.Command, args []string) error {
		if err := c.checkFlags(); err != nil {
			return err
		}
		ctx, stop := untilHangup(cmd.Context())
		defer stop()
		err := run(ctx, args)
		if err != nil && ctx.Err() != nil {
			return errors.New("the copy was interrupted before it was complete")
		}
		return err
	}
	c.In, c.Out, c.Job.Warn, c.Watch = os.Stdin, os.Stdout, warn, c.showProgress
	addClaimFlags(cmd.Flags(), &c.Claims)
	cmd.Flags().IntVar(&c.Job.InFlight, "in-flight", transfer.DefaultInFlight,
		"copy up to this `number` of files at once; 1 to 64")
	return cmd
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
	began, done := time.Now(), make(chan struct{})
	show := func() {
		bytes := c.Job.Bytes.Load()
		fmt.Fprintf(os.Stderr, "\r%d files, %sB, %sB/s    ", c.Job.Files.Load(), units.Bytes(bytes),
			units.Bytes(int64(float64(bytes)/max(time.Since(began), time.Millisecond).Seconds())))
	}
	var showing sync.WaitGroup
	showing.Go(func() { wait.Until(show, 250*time.Millisecond, done) })
	return func() {
		close(done)
		showing.Wait()
		show()
		fmt.Fprintln(os.Stderr)
	}
}
