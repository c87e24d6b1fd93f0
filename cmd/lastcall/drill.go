package main

import (
	"github.com/spf13/cobra"

	"github.com/lastcall-project/lastcall/internal/sequence"
)

var _ = register(func() *cobra.Command {
	var full bool
	command := plannedCommand(&cobra.Command{
		Use:   "drill",
		Short: "Rehearse an outage: the real hooks and their undo",
		Long: `Run the prepare hooks as an outage would, then undo them and wait for health.
The workloads really stop. The host is never called.

A drill on the node itself leaves its times in the journal, for "lastcall plan"
and the runtime trigger.`,
		Example: `  lastcall drill
  lastcall drill --full --yes
  lastcall drill --node node1 --config config.yaml --kubeconfig ~/.kube/config`,
	}, forceUsage, func(p *plannedRun) error {
		goal := sequence.Drill
		if full {
			goal = sequence.FullDrill
		}
		return p.make(goal, func() string { return "The drill has passed, and everything is put back." })
	})
	command.Flags().BoolVar(&full, "full", false, "also cordon, drain and run the \"at: halt\" hooks")
	return command
})
