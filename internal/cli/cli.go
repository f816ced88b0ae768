// Package cli is the command line: one file for each command, or each few that belong together.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"go.temporal.io/api/serviceerror"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/workers"
)

// The exit codes.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// app is what every command shares.
type app struct {
	out, log io.Writer
	path     string
	hub      string // the site that --hub names
	started  bool   // the arguments were parsed, so a later error is not one of usage

	oneOfSeveral bool // this copy prints for one of the several sites that a command covers
}

// Main runs one command and returns its exit code.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	workers.NameBuild(build())
	a := &app{out: stdout, log: stderr}
	root := a.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	_, canceledInTemporal := errors.AsType[*serviceerror.Canceled](err)
	if ctx.Err() != nil && (canceledInTemporal || errors.Is(err, context.Canceled)) {
		a.tell("tidings: interrupted; work that was handed to a running process goes on")
		return exitFailed
	}
	if !a.started {
		a.tell("tidings: %v\nSee: %s --help", err, cmd.CommandPath())
		return exitUsage
	}
	if _, bad := errors.AsType[*config.Error](err); bad {
		a.tell("%v", err)
		return exitUsage
	}
	a.tell("tidings: %v", err)
	return exitFailed
}

func (a *app) root() *cobra.Command {
	var verbose, jsonLog bool
	root := &cobra.Command{
		Use:   "tidings",
		Short: "Keep business records in step between databases",
		Long: "Tidings captures changes to business records by triggers or from the database's log, publishes them\n" +
			"through Temporal and MQTT, and applies each subscriber's own records to its own database.\n\n" +
			"Exit codes: 0 done; 1 failed, or differences found; 2 bad usage or config.",
		Example:       "  tidings demo\n  tidings init postgres://user@host/db > tidings.yaml && tidings standalone",
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.checkHubFlag(cmd); err != nil {
				return err
			}
			a.started = true
			options := &slog.HandlerOptions{Level: slog.LevelInfo}
			if verbose {
				options.Level = slog.LevelDebug
			}
			var handler slog.Handler = slog.NewTextHandler(a.log, options)
			if jsonLog {
				handler = slog.NewJSONHandler(a.log, options)
			}
			slog.SetDefault(slog.New(handler))
			return nil
		},
	}
	root.PersistentFlags().StringVarP(&a.path, "config", "c", "tidings.yaml", "the config `file`")
	root.PersistentFlags().StringVar(&a.hub, "hub", "", "work only on the hub, or the console's task, with this `name`")
	root.PersistentFlags().BoolVarP(&verbose, "verbose", "v", false, "log the libraries' messages too")
	root.PersistentFlags().BoolVar(&jsonLog, "log-json", false, "log as JSON")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{title: "Set up:", commands: []*cobra.Command{
			a.demo(), a.init(), a.rules(), a.check(), a.plan(), a.apply(), a.export(), a.promote(), a.uninstall(),
		}},
		{title: "Give access:", commands: []*cobra.Command{a.acl(), a.enrol(), a.account(), a.rekey()}},
		{title: "Run and watch:", commands: []*cobra.Command{
			a.run(), a.standalone(), a.status(), a.wait(), a.tail(), a.trace(), a.events(),
		}},
		{title: "Repair and maintain:", commands: []*cobra.Command{
			a.verify(), a.parked(), a.prune(), a.resync(), a.replay(), a.archive(),
			a.pause("pause", "Pause a subscriber or an entity; no change is lost", true),
			a.pause("resume", "Resume a paused subscriber or entity", false),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.version())
	return root
}

// checkHubFlag refuses a --hub that would be ignored, since the command would then do more than was asked.
func (a *app) checkHubFlag(cmd *cobra.Command) error {
	flag := cmd.Root().PersistentFlags().Lookup("hub")
	switch {
	case !flag.Changed:
		return nil
	case a.hub == "":
		return errors.New("--hub is empty; name a hub, or leave the flag out")
	case slices.Contains([]string{"demo", "init", "standalone"}, cmd.Name()):
		return fmt.Errorf("%s takes no --hub", cmd.Name())
	case strings.HasPrefix(cmd.CommandPath(), "tidings account"):
		return errors.New("account takes no --hub, since accounts belong to all hubs; to limit one to a hub, give add or set --task")
	}
	return nil
}

// usage returns an error that makes the program exit with exitUsage.
func usage(format string, args ...any) error {
	return &config.Error{Problems: []string{"tidings: " + fmt.Sprintf(format, args...)}}
}

// say prints a line of the command's result, on standard output.
func (a *app) say(format string, args ...any) { _, _ = fmt.Fprintf(a.out, format+"\n", args...) }

// tell prints progress, a warning or an error, on standard error.
func (a *app) tell(format string, args ...any) { _, _ = fmt.Fprintf(a.log, format+"\n", args...) }

func sayJSON[T any](a *app, v T) error {
	return json.MarshalEncode(jsontext.NewEncoder(a.out, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)), v)
}
