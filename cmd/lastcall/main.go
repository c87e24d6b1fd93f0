// Command lastcall stops Kubernetes workloads, and then their host, before a UPS
// runs out, and puts everything back when power returns.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// commands holds each command's constructor. Each file adds its own.
var commands []func() *cobra.Command

func register(command func() *cobra.Command) bool {
	commands = append(commands, command)
	return true
}

// usageError is bad usage or configuration.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// errReported is a failure that the command has already printed.
var errReported = errors.New("reported")

func main() { os.Exit(execute()) }

func execute() int {
	started := false
	root := &cobra.Command{
		Use:              "lastcall",
		Short:            "Stop Kubernetes workloads and their host before the UPS runs out",
		SilenceUsage:     true,
		SilenceErrors:    true,
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages |", ".FlagUsagesWrapped 80 |"))
	for _, command := range commands {
		root.AddCommand(command())
	}
	command, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailure
	case !started:
		fmt.Fprintf(os.Stderr, "lastcall: %v\nSee \"%s --help\".\n", err, command.CommandPath())
		return exitUsage
	}
	fmt.Fprintf(os.Stderr, "lastcall: %v\n", err)
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailure
}
