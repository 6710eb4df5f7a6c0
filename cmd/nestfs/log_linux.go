package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

func addLogFlag(flags *pflag.FlagSet, level *string) {
	flags.StringVar(level, "log-level", "info", "the lowest `level` to log: debug, info, warn or error")
}

// newLogger also takes over the Kubernetes libraries' log.
func newLogger(name string) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(name)); err != nil {
		return nil, fmt.Errorf("--log-level is %q; use debug, info, warn or error", name)
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	klog.SetSlogLogger(log)
	logFailure := func(ctx context.Context, err error, message string, _ ...any) {
		// The provisioning library reports each claim that is deleted while it is queued.
		if !strings.HasSuffix(fmt.Sprint(err), "no longer exists") && ctx.Err() == nil {
			log.Warn("a step failed, and will be tried again", "step", message, "error", err)
		}
	}
	utilruntime.ErrorHandlers = []utilruntime.ErrorHandler{logFailure}
	return log, nil
}
