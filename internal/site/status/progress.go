package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const maxProgressLines = 10

// Progress says, in a few lines, what some subscribers are waiting for. Given none, it speaks of the hub.
func Progress(ctx context.Context, s *site.Site, subscribers []config.Subscriber) []string {
	hub, statuses, err := readSubscribers(ctx, s, subscribers)
	if err != nil {
		return []string{err.Error()}
	}
	var lines []string
	local := slices.ContainsFunc(subscribers, func(def config.Subscriber) bool { return def.Feed == "" })
	if hub != nil && (local || len(subscribers) == 0) {
		lines = hubProgress(ctx, s, hub)
	}
	for i, sub := range statuses {
		if len(lines) > maxProgressLines {
			break
		}
		lines = append(lines, subscriberProgress(ctx, s, subscribers[i], sub, hub)...)
	}
	if len(lines) > maxProgressLines {
		lines = append(lines[:maxProgressLines], "and more; see: tidings status")
	}
	for i, line := range lines {
		lines[i] = wire.Clip(line)
	}
	return lines
}

// readSubscribers is Read for the hub, if the site has one, and some of the subscribers.
func readSubscribers(ctx context.Context, s *site.Site, defs []config.Subscriber) (*HubStatus, []SubscriberStatus, error) {
	r, err := newReading(ctx, s, Light)
	if err != nil {
		return nil, nil, err
	}
	var hub *HubStatus
	if s.Hub != nil {
		hub, err = r.hub(ctx)
		if err != nil {
			return nil, nil, err
		}
	}
	statuses := make([]SubscriberStatus, len(defs))
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, def := range defs {
		group.Go(func() error {
			statuses[i] = r.subscriber(ctx, def, hub)
			return nil
		})
	}
	return hub, statuses, group.Wait()
}

func hubProgress(ctx context.Context, s *site.Site, hub *HubStatus) []string {
	var texts []string
	if hub.State == Stopped {
		texts = append(texts, "no process runs it; "+ErrNotRunning.Error())
	}
	for _, r := range hub.Reasons {
		texts = append(texts, r.String())
	}
	if hub.Backlog > 0 {
		texts = append(texts, fmt.Sprintf("changes that wait in the source: %d", hub.Backlog))
	}
	for _, e := range hub.Entities {
		if e.Deferred > 0 {
			texts = append(texts, fmt.Sprintf("changes to %s that are put off to later batches: %d", e.Name, e.Deferred))
		}
	}
	if state, err := s.Feed.State(ctx, wire.View{}); err == nil {
		texts = append(texts, hubLoads(state)...)
	}
	return prefixed("hub "+hub.Name+": ", texts)
}

// hubLoads describes the loads that a hub has begun, and counts the others.
func hubLoads(state wire.State) (texts []string) {
	queued := 0
	for _, e := range state.Entities {
		switch {
		case !e.Loading:
		case e.Loaded > e.Total: // the source's estimate is missing or stale
			texts = append(texts, fmt.Sprintf("loading %s, %d read", e.Name, e.Loaded))
		case e.Loaded > 0:
			texts = append(texts, fmt.Sprintf("loading %s, %d of about %d read", e.Name, e.Loaded, e.Total))
		case e.Percent > 0:
			texts = append(texts, fmt.Sprintf("loading %s, about %d%% read", e.Name, e.Percent))
		default:
			queued++
		}
	}
	if queued > 0 {
		texts = append(texts, fmt.Sprintf("entities yet to be read: %d", queued))
	}
	return texts
}

func subscriberProgress(ctx context.Context, s *site.Site, def config.Subscriber, sub SubscriberStatus, hub *HubStatus) []string {
	if def.Feed != "" {
		hub = nil
	}
	var texts []string
	switch sub.State {
	case Stopped:
		texts = append(texts, "no process runs it; "+ErrNotRunning.Error())
	case Paused:
		texts = append(texts, "it is paused; run: tidings resume subscriber "+def.Name)
	case Starting:
		texts = append(texts, "it is starting")
	case Loading:
		texts = loadProgress(ctx, s, def)
	}
	for _, r := range sub.Reasons {
		toldByHub := hub != nil && slices.ContainsFunc(hub.Reasons, func(known Reason) bool { return known.String() == r.String() })
		if !toldByHub {
			texts = append(texts, r.String())
		}
	}
	if sub.LagSeconds > 0 {
		texts = append(texts, lagProgress(sub, hub))
	}
	return prefixed("subscriber "+def.Name+": ", texts)
}

func lagProgress(sub SubscriberStatus, hub *HubStatus) string {
	at := fmt.Sprintf("at batch %d", sub.Batch)
	if hub != nil {
		at += fmt.Sprintf(" of %d", max(hub.Batch, sub.Batch))
	}
	lag := time.Duration(sub.LagSeconds * float64(time.Second))
	return fmt.Sprintf("%s; the oldest change has waited for %s", at, lag.Round(100*time.Millisecond))
}

// loadProgress says how far a subscriber's load has come, and that of its hub if this is another site's.
// It leaves out what cannot be read: the subscriber's reasons have the failure.
func loadProgress(ctx context.Context, s *site.Site, def config.Subscriber) (texts []string) {
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	_ = s.With(def, func(e *writer.Engine) error {
		state, err := e.State(ctx)
		if err != nil {
			return err
		}
		texts = targetLoad(s, def, state)
		if def.Feed == "" {
			return nil
		}
		hub, err := e.Feed.State(ctx, e.Reads())
		texts = append(texts, prefixed("at the hub, ", hubLoads(hub))...)
		return err
	})
	return texts
}

func targetLoad(s *site.Site, def config.Subscriber, state writer.State) []string {
	load := state.Progress
	switch {
	case state.Outdated || state.Loading && load.Entity == "":
		return []string{"its load is about to begin"}
	case state.Loading:
		total := ""
		for _, e := range s.Revision.Entities {
			if e.Name == load.Entity && def.Feed == "" && def.Scope == "" && e.Rows >= load.Records {
				total = fmt.Sprintf(" of about %d", e.Rows)
			}
		}
		return []string{fmt.Sprintf("loading %s, %d%s written", load.Entity, load.Records, total)}
	case state.Sweep != nil:
		return []string{"it has yet to remove the rows that its load did not mention"}
	}
	return nil
}

func prefixed(prefix string, texts []string) []string {
	for i, text := range texts {
		texts[i] = prefix + text
	}
	return texts
}
