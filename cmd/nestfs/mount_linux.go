package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/fusefs"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/units"
	"github.com/nestfs/nestfs/nfsserver/hardclient"
)

func fuseMountCommand() *cobra.Command {
	var where sides.Claims
	o := fusefs.Options{Warn: warn}
	cmd := &cobra.Command{
		Use:   "mount [NAMESPACE/]CLAIM[:PATH] | nfs://HOST[:PORT]/PATH DIR",
		Short: "Mount a claim or a server through FUSE, with no root and no NFS in the kernel",
		Long: `It stays in the foreground. When it is interrupted, it unmounts and sends what is unwritten.
If the server is away then, it waits; a second interrupt gives up. Without root it needs fusermount3.`,
		Example: "nestfs mount data: ./data\nnestfs mount --read-only shop/db:logs ./logs\n" +
			"nestfs mount nfs://127.0.0.1/ ./mnt",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := untilHangup(cmd.Context())
			defer stop()
			o.Source = args[0]
			source, err := sides.ParseClaim(o.Source)
			if err != nil {
				return err
			}
			dir, err := fusefs.Prepare(args[1])
			if err != nil {
				return err
			}
			access := sides.Write
			if o.ReadOnly {
				access = sides.Read
			}
			client, root, err := where.Mount(ctx, source, access, say)
			if err != nil {
				return err
			}
			defer client.Close()
			return serveMount(ctx, client, func() (*fusefs.Mount, error) {
				m, err := dir.Mount(ctx, client, root, o)
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "Mounted %s on %s. Press Ctrl-C to unmount.\n", o.Source, dir)
				}
				return m, err
			})
		},
	}
	addClaimFlags(cmd.Flags(), &where)
	cmd.Flags().BoolVar(&o.ReadOnly, "read-only", false, "refuse every change")
	cmd.Flags().BoolVar(&o.AllowOther, "allow-other", false, "let other users in, as far as the files' modes allow")
	return cmd
}

// serveMount serves a mount until it has ended, or until a second interrupt.
func serveMount(ctx context.Context, client *hardclient.Client, mount func() (*fusefs.Mount, error)) error {
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupts)
	signal.Ignore(syscall.SIGPIPE) // a reader of our messages that has gone must not end the mount
	m, err := mount()
	if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() { served <- m.Serve(ctx) }()
	var isSlow <-chan time.Time
	for {
		select {
		case err := <-served:
			return err
		case <-isSlow:
			say("waiting for the server to take what is unwritten, and to free the locks; interrupt again to give up")
		case <-interrupts:
			if isSlow == nil {
				isSlow = time.After(time.Second)
				continue
			}
			unwritten := client.Unwritten()
			client.Close()
			<-served
			return fmt.Errorf("gave up on the server: up to %sB of writes are lost, and any locks stay until "+
				"their lease has run out", units.Bytes(unwritten))
		}
	}
}
