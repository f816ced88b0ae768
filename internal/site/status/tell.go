package status

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	tellInterval  = 10 * time.Second
	perSubscriber = 100 * time.Millisecond // added to the interval, so that a site of thousands stays mostly idle

	// How often an unchanged condition is sent again.
	repeatTrouble = time.Minute      // such a subscriber may fetch nothing, and would count as silent
	repeatWell    = 10 * time.Minute // for a hub that has been restored or upgraded
)

// Teller tells other sites' hubs the condition of the subscribers that read them. It is not safe for concurrent use.
type Teller struct {
	site     *site.Site
	includes func(subscriber string) bool
	told     map[string]told
}

type told struct {
	condition wire.Condition
	repeatAt  time.Time
}

// NewTeller returns a Teller for the subscribers that a process runs, or would run if they were not paused.
func NewTeller(s *site.Site, includes func(subscriber string) bool) *Teller {
	return &Teller{site: s, includes: includes}
}

// Run calls Tell periodically, until the context ends. Its failures stall nothing, and the status shows their causes.
func (t *Teller) Run(ctx context.Context) {
	pause := tellInterval / 2
	for sleep.For(ctx, pause) == nil {
		if err := t.Tell(ctx); err != nil {
			slog.DebugContext(ctx, "a hub has not been told of a subscriber's condition", "error", err)
		}
		pause = tellInterval + time.Duration(len(t.told))*perSubscriber
	}
}

// Tell sends the conditions that have changed, or are due to be repeated.
func (t *Teller) Tell(ctx context.Context) error {
	s, err := t.site.Current(ctx)
	if err != nil {
		return err
	}
	remote := slices.DeleteFunc(slices.Clone(s.Revision.Subscribers), func(def config.Subscriber) bool {
		return def.Feed == "" || !t.includes(def.Name)
	})
	if len(remote) == 0 {
		return nil
	}
	_, statuses, err := readSubscribers(ctx, s, remote)
	if err != nil {
		return err
	}
	results := make([]told, len(remote))
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, def := range remote {
		group.Go(func() (err error) {
			results[i], err = tell(ctx, s, def, conditionOf(def, statuses[i]), t.told[def.Name])
			return err
		})
	}
	err = group.Wait()
	t.told = make(map[string]told, len(remote))
	for i, def := range remote {
		t.told[def.Name] = results[i]
	}
	return err
}

// tell sends a condition unless the hub has it, and returns what the hub is then known to have.
func tell(ctx context.Context, s *site.Site, def config.Subscriber, c wire.Condition, last told) (told, error) {
	if reflect.DeepEqual(c, last.condition) && time.Now().Before(last.repeatAt) {
		return last, nil
	}
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	err := s.RemoteFeed(def).Tell(ctx, c)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return told{}, err
	}
	repeat := repeatWell
	if c.Paused || len(c.Reasons) > 0 {
		repeat = repeatTrouble
	}
	return told{condition: c, repeatAt: time.Now().Add(repeat)}, nil
}

// conditionOf keeps a subscriber's own failures, whose texts are fit for logs. Why a record is parked may quote it, and stays here.
func conditionOf(def config.Subscriber, sub SubscriberStatus) wire.Condition {
	c := wire.Condition{
		Consumer: def.Name, Scope: def.Scope, Paused: sub.State == Paused,
		Parked: sub.Parked, Differences: sub.Differences, VerifiedAt: sub.VerifiedAt,
	}
	for _, r := range sub.Reasons {
		if slices.Contains(sub.Stalls, r.String()) {
			c.Reasons = append(c.Reasons, wire.Reason{Entity: r.Entity, Text: r.Text, Since: r.Since})
		}
	}
	return c
}
