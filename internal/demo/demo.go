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

// patience bounds each wait for the subscribers, so that a stalled demo fails and does not hang.
const patience = 2 * time.Minute

// demo is one run of the example.
type demo struct {
	*stage
	out  io.Writer
	site *site.Site
}

// Run keeps changing the example until the context ends. Given a span, it stops after that long and
// fails unless each target matches the source. It leaves no process and no file behind.
func Run(ctx context.Context, out io.Writer, span time.Duration) (err error) {
	d := &demo{stage: new(stage), out: out}
	defer func() { err = errors.Join(err, d.close()) }()
	d.say("Starting private PostgreSQL, Mosquitto and Temporal servers...")
	if err = d.build(ctx); err == nil {
		err = d.run(ctx, span)
	}
	switch {
	case ctx.Err() == nil:
		return err
	case span > 0:
		return errors.New("interrupted before the targets were compared")
	}
	d.say("\nStopping the servers and removing their data.")
	return nil
}

func (d *demo) run(ctx context.Context, span time.Duration) (err error) {
	if err := install(ctx, d.file); err != nil {
		return err
	}
	if d.site, err = site.Open(ctx, d.file, workers.Engines); err != nil {
		return err
	}
	defer d.site.Close()

	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return workers.Run(ctx, d.file, workers.Options{}) })
	group.Go(func() error {
		defer stop()
		return d.perform(ctx, span)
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

func (d *demo) perform(ctx context.Context, span time.Duration) error {
	d.say("Loading the education example...")
	if err := d.settle(ctx); err != nil {
		return err
	}
	var seen arrivals
	if err := d.showArrivals(ctx, &seen); err != nil {
		return err
	}
	if err := d.introduce(ctx); err != nil {
		return err
	}
	if err := d.play(ctx, &seen, span); err != nil {
		return err
	}
	if err := d.awaitNotices(ctx); err != nil {
		return err
	}
	if err := d.settle(ctx); err != nil {
		return err
	}
	if err := d.showArrivals(ctx, &seen); err != nil {
		return err
	}
	return d.compare(ctx)
}

// settle is "tidings wait".
func (d *demo) settle(ctx context.Context) error {
	ctx, stop := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %s", patience))
	defer stop()
	return status.Wait(ctx, d.site, d.site.Revision.Subscribers)
}

func (d *demo) introduce(ctx context.Context) error {
	user, password := account.Account{Name: "admin", Admin: true}, account.NewPassword()
	if err := account.New(d.site.Store).Add(ctx, "demo", user, password); err != nil {
		return err
	}
	d.say("\nConsole      http://%s  (name %s, password %s)", d.file.Listen, user.Name, password)
	d.say("Temporal UI  %s", d.temporal.UI)
	d.say("Config       %s", d.config)
	d.say("\nIn another terminal, try:")
	d.say(`  %s '%s' -c "UPDATE student SET name = 'Ada' WHERE id = 1"`, shellWord(d.psql()), d.postgres.URL(sourceName))
	for _, command := range []string{"status", "trace student 1", "rules try school student --key 1"} {
		d.say("  %s -c %s %s", shellWord(os.Args[0]), shellWord(d.config), command)
	}
	d.say("\nCtrl-C stops the servers and removes their data.")
	return nil
}

func shellWord(text string) string {
	if !strings.ContainsAny(text, " \t'\"$&;()<>|*?`") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (d *demo) say(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format+"\n", args...) }
