// Package promote hands a subscriber's target over to the application.
//
// A promotion takes effect when the target's checkpoint is marked, which fences every process. A revision then takes
// the subscriber out of the site. Each step after the mark can be repeated, so a promotion that was cut short is run again.
package promote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

const (
	stopTimeout = 10 * time.Second // for processes to drop the subscriber
	stopPoll    = 100 * time.Millisecond
)

// Promotion promotes one subscriber.
type Promotion struct {
	Site   *site.Site
	Engine *writer.Engine
	Warn   func(text string)
}

func (p Promotion) name() string { return p.Engine.Def.Name }

// hasSource reports whether the subscriber follows the hub in its own site.
func (p Promotion) hasSource() bool { return p.Engine.Def.Feed == "" && p.Site.Hub != nil }

// Ended reports whether the promotion has taken effect.
func (p Promotion) Ended(ctx context.Context) (bool, error) {
	if p.Site.Revision.IsPromoted(p.name()) {
		return true, nil
	}
	promoted, err := p.Engine.WasPromoted(ctx)
	if err != nil || promoted {
		return promoted, err
	}
	_, err = p.Engine.State(ctx) // an outage is better reported now than after the wait
	return false, err
}

// CatchUp returns once the target has all that the source has. Verify compares with the hub's records, so the hub
// first reads the source again, which finds any write that capture missed.
func (p Promotion) CatchUp(ctx context.Context) error {
	var entities []string
	if p.hasSource() {
		entities = p.recordEntities()
	}
	if len(entities) > 0 {
		if err := p.Site.Hub.Resync(ctx, entities); err != nil {
			return err
		}
	}
	return p.wait(ctx)
}

// wait accepts the differences of an earlier verify, since a promotion has its own.
func (p Promotion) wait(ctx context.Context) error {
	return status.Wait(ctx, p.Site, []config.Subscriber{p.Engine.Declared}, status.WaitOptions{AllowDifferences: true})
}

func (p Promotion) recordEntities() (names []string) {
	read := p.Engine.Reads().Entities
	for _, e := range p.Site.Revision.Entities {
		if !e.Events && slices.Contains(read, e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

// Ready returns the subscriber's state, or the reason why some record is not in its target.
func (p Promotion) Ready(ctx context.Context) (writer.State, error) {
	state, err := p.Engine.State(ctx)
	if err != nil {
		return state, err
	}
	if state.Parked > 0 {
		return state, fmt.Errorf("records are parked (%d); see why with: tidings parked list", state.Parked)
	}
	return state, nil
}

// End stops the subscriber for good, unless the hub has had anything for it since the state that was verified.
func (p Promotion) End(ctx context.Context, verified writer.State) error {
	for {
		if err := p.wait(ctx); err != nil {
			return err
		}
		state, err := p.Ready(ctx)
		if err != nil {
			return err
		}
		changed, err := p.Engine.ChangedSince(ctx, verified)
		if err != nil {
			return err
		}
		if changed {
			return errors.New("the source is still being written, and later changes would be lost; stop the application's writes first")
		}
		if err := p.Engine.End(ctx, state); !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

// Remove takes an ended subscriber out of the site, and its bookkeeping out of the target.
func (p Promotion) Remove(ctx context.Context, author string) error {
	if err := p.saveRevision(ctx, author); err != nil {
		return err
	}
	p.awaitStop(ctx)
	err := p.Engine.RemoveLedger(ctx)
	if kept, ok := errors.AsType[*writer.LedgerKeptError](err); ok {
		p.Warn(kept.Error())
		return nil
	}
	return err
}

func (p Promotion) saveRevision(ctx context.Context, author string) error {
	for {
		next, err := p.Site.Store.Revisions().Latest(ctx)
		if err != nil || next.IsPromoted(p.name()) {
			return err
		}
		next.Number++
		next.Via = store.ViaAmended
		next.Subscribers = slices.DeleteFunc(next.Subscribers, func(def config.Subscriber) bool { return def.Name == p.name() })
		next.Promoted = append(next.Promoted, p.Engine.Declared)
		err = p.Site.Store.Revisions().Save(ctx, store.SaveInput{Revision: next, Author: author})
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// awaitStop gives processes time to drop the subscriber. One that has not would make the ledger's empty tables
// again, though it could write no row.
func (p Promotion) awaitStop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	for status.NeedRunning(ctx, p.Site, p.name()) == nil {
		sleep.For(ctx, stopPoll)
	}
}
