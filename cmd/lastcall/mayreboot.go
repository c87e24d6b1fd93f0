package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lastcall-project/lastcall/internal/journal"
	"github.com/lastcall-project/lastcall/internal/planned"
	"github.com/lastcall-project/lastcall/internal/sequence"
)

var _ = register(func() *cobra.Command {
	command := &cobra.Command{
		Use:   "may-reboot",
		Short: "Exit 0 only if the power allows a reboot",
		Long: `Exit 0 if the UPS is on mains and charged, and this node is in no run but a
prepare that has ended. Otherwise say why not and exit 1, as it does when the
UPS cannot be read. It changes nothing.`,
		Example: "  test -f /var/run/reboot-required && lastcall may-reboot",
		Args:    cobra.NoArgs,
	}
	source := configFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cfg, err := loadForService(source)
		if err != nil {
			return err
		}
		// Somebody who may not read the journal still gets the UPS's answer.
		stored, _ := journal.Read(cfg.StateDir)
		state := stored.State
		prepared := state.Run.Goal == sequence.Hold && state.Phase == sequence.Holding
		switch verdict, unread := planned.ReadPower(command.Context(), cfg); {
		case verdict.OnBattery:
			return errors.New("not now: the UPS is on battery")
		case verdict.Waiting != "" && unread != nil:
			return fmt.Errorf("not now: %w", unread)
		case verdict.Waiting != "":
			return errors.New("not now: wait for " + verdict.Waiting)
		case state.Run.Goal != "" && !prepared:
			return fmt.Errorf("not now: this node is %s in a %s run", state.Phase, state.Run.Goal)
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), "The UPS is on mains.")
		return err
	}
	return command
})
