package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-project/lastcall/internal/agent"
	"github.com/lastcall-project/lastcall/internal/config"
	"github.com/lastcall-project/lastcall/internal/control"
	"github.com/lastcall-project/lastcall/internal/logging"
	"github.com/lastcall-project/lastcall/internal/sequence"
)

var _ = register(func() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore",
		Short: "Put back everything that lastcall has stopped",
		Long: `Uncordon the node and undo the hooks now, without waiting for mains to settle.
It goes through the service if that is running, and works without it too.`,
		Example: "  lastcall restore --config /etc/lastcall",
		Args:    cobra.NoArgs,
	}
	source := configFlag(command)
	force := command.Flags().Bool("force", false, "also undo what other nodes still hold")
	command.RunE = func(command *cobra.Command, _ []string) error {
		cfg, err := source.load()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		out, request := command.OutOrStdout(), agent.Request{Force: *force}
		show := func(line agent.Progress) { printProgress(out, line) }
		err = control.Client{StateDir: cfg.StateDir}.Ask(ctx, request, show)
		if errors.Is(err, control.ErrNoService) {
			err = restoreWithoutService(ctx, cfg, request)
		}
		if errors.Is(err, context.Canceled) {
			return errors.New("interrupted; the service finishes the restore, or run this again")
		}
		if err == nil {
			_, err = fmt.Fprintln(out, "Everything is put back.")
		}
		return err
	}
	return command
})

func restoreWithoutService(ctx context.Context, cfg *config.Config, request agent.Request) error {
	log := logging.New(cfg.Log, os.Stderr)
	defer func() { _ = log.Sync() }()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a, release, err := localAgent(ctx, cfg, log, func() {})
	if err != nil {
		return err
	}
	defer release()
	return a.RunOnce(ctx, request, func(agent.Progress) {})
}

func printProgress(out io.Writer, line agent.Progress) {
	entry := line.Entry
	text := entry.Text
	switch subject := cmp.Or(entry.Task, string(entry.Phase)); {
	case entry.Status == sequence.Running:
		text = subject + " ..."
	case entry.Took > 0:
		text = fmt.Sprintf("%s: %s in %s: %s", subject, entry.Status, entry.Took.Round(10*time.Millisecond), text)
	case subject != "":
		text = subject + ": " + text
	}
	if text != "" {
		// Progress that cannot be shown must not end the run.
		_, _ = fmt.Fprintln(out, logging.OneLine(text))
	}
}
