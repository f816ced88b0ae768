// Package demo runs the education example on private servers, and shows its changes arriving.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/workers"
)

// waitTimeout bounds each wait for the subscribers, so that a stalled demo fails and does not hang.
const waitTimeout = 2 * time.Minute

// demo is one run of the example.
type demo struct {
	*environment
	out  io.Writer
	site *site.Site
}

// Run keeps changing the example until the context ends. Given a duration, it stops after that long and
// fails unless each target matches the source. It leaves no process and no file behind.
func Run(ctx context.Context, out io.Writer, duration time.Duration) (err error) {
	d := &demo{environment: new(environment), out: out}
	defer func() { err = errors.Join(err, d.close()) }()
	d.say("Starting private PostgreSQL, Mosquitto and Temporal servers...")
	err = d.run(ctx, duration)
	switch {
	case ctx.Err() == nil:
		return err
	case duration > 0:
		return errors.New("interrupted before the targets were compared")
	}
	d.say("\nStopping the servers and removing their data.")
	return nil
}

func (d *demo) run(ctx context.Context, duration time.Duration) (err error) {
	if err := d.start(ctx); err != nil {
		return err
	}
	if err := install(ctx, d.file); err != nil {
		return err
	}
	d.site, err = site.Open(ctx, d.file, workers.Engines)
	if err != nil {
		return err
	}
	defer d.site.Close()

	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return workers.Run(ctx, d.file, workers.Options{}) })
	group.Go(func() error {
		defer stop()
		return d.present(ctx, duration)
	})
	return group.Wait()
}

// install is "tidings apply".
func install(ctx context.Context, file *config.File) error {
	s, err := site.Draft(ctx, file, workers.Engines)
	if err != nil {
		return err
	}
	defer s.Close()
	plan, err := admin.NewPlan(ctx, s, file)
	if err != nil {
		return err
	}
	return admin.Apply(ctx, s, plan, "demo")
}

func (d *demo) present(ctx context.Context, duration time.Duration) error {
	d.say("Loading the education example...")
	if err := d.waitForSubscribers(ctx); err != nil {
		return err
	}
	var seen snapshot
	if _, err := d.showArrivals(ctx, &seen); err != nil {
		return err
	}
	if err := d.printInstructions(ctx); err != nil {
		return err
	}
	if err := d.migrate(ctx); err != nil {
		return err
	}
	if err := d.play(ctx, &seen, duration); err != nil {
		return err
	}
	if err := d.awaitNotices(ctx); err != nil {
		return err
	}
	if err := d.waitForSubscribers(ctx); err != nil {
		return err
	}
	if _, err := d.showArrivals(ctx, &seen); err != nil {
		return err
	}
	return d.compare(ctx)
}

// waitForSubscribers is "tidings wait".
func (d *demo) waitForSubscribers(ctx context.Context) error {
	ctx, stop := context.WithTimeoutCause(ctx, waitTimeout, fmt.Errorf("gave up after %s", waitTimeout))
	defer stop()
	return status.Wait(ctx, d.site, d.site.Revision.Subscribers, status.WaitOptions{})
}

func (d *demo) printInstructions(ctx context.Context) error {
	user := account.Account{Name: "admin", Admin: true}
	password := account.NewPassword()
	if err := account.New(d.site.Store.Parent()).Add(ctx, "demo", user, password); err != nil {
		return err
	}
	d.say("\nConsole      http://%s  (name %s, password %s)", d.file.Listen, user.Name, password)
	d.say("Temporal UI  %s", d.temporal.UI)
	d.say("Config       %s", d.config)
	d.say("\nIn another terminal, try:")
	d.say(`  %s '%s' -c "UPDATE student SET name = 'Ada' WHERE id = 1"`, shellQuote(d.psql()), d.postgres.URL(sourceName))
	for _, command := range []string{"status", "trace student 1", "rules try school student --key 1"} {
		d.say("  %s -c %s %s", shellQuote(os.Args[0]), shellQuote(d.config), command)
	}
	d.say("\nCtrl-C stops the servers and removes their data.")
	return nil
}

func shellQuote(text string) string {
	if !strings.ContainsAny(text, " \t'\"$&;()<>|*?`") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (d *demo) say(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format+"\n", args...) }
