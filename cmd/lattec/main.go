// Command lattec compiles, trains, runs and times neural networks. It holds only flags
// and printing: package latte does the work. docs/commands.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/latte/latte/internal/message"
)

// commands lists the commands in the order of the help. A new one is added here.
var commands = []func(*cli) *cobra.Command{
	initCommand, inspectCommand, buildCommand, trainCommand, runCommand, evalCommand, checkCommand, benchCommand, explainCommand, tuneCommand,
	tokenizeCommand, embedCommand, rerankCommand, generateCommand,
	convertCommand, devicesCommand, cacheCommand, schemaCommand, versionCommand,
}

// The exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

func init() { cobra.EnableCommandSorting = false }

func main() {
	os.Exit(execute(untilSignalled(), os.Args[1:], os.Stdout, os.Stderr))
}

// cli is what the commands share.
type cli struct {
	stdout, stderr io.Writer
	json           bool
	// started is set once the arguments are accepted, after which an error is no longer one of usage.
	started  bool
	cleanups []func()
	place
}

// usageError is wrong usage that shows only once a command has started.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs one command line, and returns its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) (code int) {
	c := &cli{stdout: stdout, stderr: stderr}
	defer func() {
		if cause := recover(); cause != nil {
			c.speakUp()
			c.notef("lattec: %v", message.Bug(cause))
			code = exitFailure
		}
	}()
	defer c.withdraw()
	defer c.cleanUp()
	if err := c.takePlace(); err != nil {
		c.notef("lattec: %v", err)
		return exitFailure
	}
	root := c.root()
	root.SetArgs(append([]string{}, args...)) // With nil, cobra would read os.Args.
	command, err := root.ExecuteContextC(ctx)
	switch err = c.leave(err); {
	case err == nil:
		return 0
	case !c.started || errors.As(err, new(usageError)):
		c.notef("lattec: %v\nRun '%s --help' for usage.", err, command.CommandPath())
		return exitUsage
	case errors.Is(err, context.Canceled):
		c.notef("lattec: interrupted")
	default:
		c.notef("lattec: %v", err)
	}
	return exitFailure
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "lattec",
		Short: "Compile neural networks to native code, and train and run them",
		Long: "lattec compiles neural networks to native code, and trains and runs them.\n\n" +
			"MODEL is a model's file or folder, hf:OWNER/NAME for a text model on the Hugging Face hub,\n" +
			"or the word digits for the example that is built in.",
		Example: "  lattec train digits", Version: version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: c.start,
		RunE: func(root *cobra.Command, _ []string) error {
			c.notef("%s", root.UsageString())
			return usagef("no command was given")
		},
	}
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	root.SetFlagErrorFunc(suggestFlag)
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print one JSON object")
	for _, command := range commands {
		root.AddCommand(command(c))
	}
	requireShell(root)
	return root
}

// requireShell makes completion fail without a shell that it knows. By itself it prints help, which a shell would then source.
func requireShell(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
}

// atExit has cleanup run when the command ends, before those that were added earlier.
func (c *cli) atExit(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

func (c *cli) cleanUp() {
	for i := len(c.cleanups) - 1; i >= 0; i-- {
		c.cleanups[i]()
	}
}
