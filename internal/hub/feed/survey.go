package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const (
	surveyTTL     = time.Second
	sourceTimeout = 3 * time.Second // shorter than the time that a status waits for the feed
	storeTimeout  = 30 * time.Second
	maxBacklog    = 100_000          // counting stops here
	stuckAfter    = 30 * time.Second // without a batch while changes wait

	notRunningText = "no process runs the hub; start one there with: tidings run"
)

// blockingSteps are the steps without which no batch reaches the feed. Publishing to the broker is not one of them.
var blockingSteps = map[string]wire.Part{
	"follow": wire.PartFeed, "log": wire.PartSource, "dispatch": wire.PartHub, "Scan": wire.PartHub, "Transform": wire.PartHub,
}

// survey is the state of the whole hub at one time, from which each view's is taken. Once it is read, only narrowed changes.
type survey struct {
	head     store.Head
	barriers int64 // how many this process had answered when the survey began
	endedAt  time.Time

	blocked       wire.Block
	backlog       source.Backlog
	entities      map[string]store.EntityState
	deferredSince map[string]time.Time
	problems      map[string][]store.ProblemCount
	upstream      *wire.State // of the hub above a relay
	narrowed      narrowedStates
}

// surveyor shares one survey among all of a process's requests.
type surveyor struct {
	site     store.Site
	hub      *hub.Hub
	barriers atomic.Int64 // whoever has passed a barrier must see the trouble that it uncovered

	lock chan struct{} // locked while a survey is read; guards last
	last *survey
}

// get returns a survey that is no older than a head, the last barrier, and surveyTTL.
func (s *surveyor) get(ctx context.Context, head store.Head) (*survey, error) {
	barriers := s.barriers.Load()
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.last != nil && s.last.covers(head, barriers) {
		return s.last, nil
	}
	// Others wait for this survey, so it outlives a caller that gives up.
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer stop()
	sv, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	sv.endedAt = time.Now()
	s.last = sv
	return sv, nil
}

func (sv *survey) covers(head store.Head, barriers int64) bool {
	sameSetup := sv.head.Epoch == head.Epoch && sv.head.Revision == head.Revision
	sameWork := sv.head.HasPending == head.HasPending && slices.Equal(sv.head.Suspended, head.Suspended)
	noOlder := sv.head.Batch > head.Batch || sv.head.Batch == head.Batch && sameWork
	return sameSetup && noOlder && sv.barriers >= barriers && time.Since(sv.endedAt) < surveyTTL
}

// read follows a change's path from the top down, so that a change which moves on meanwhile is still seen.
func (s *surveyor) read(ctx context.Context) (*survey, error) {
	sv := &survey{barriers: s.barriers.Load()}
	var err error
	sv.head, err = s.hub.Head(ctx)
	if err != nil {
		return nil, err
	}
	s.readSource(ctx, sv)
	if err := s.readEntities(ctx, sv); err != nil {
		return nil, err
	}
	if sv.blocked.Part != "" {
		return sv, nil
	}
	sv.blocked, err = s.findBlock(ctx, sv)
	return sv, err
}

// readSource adds the backlog and the state of the hub above, or else why they cannot be had.
func (s *surveyor) readSource(ctx context.Context, sv *survey) {
	ctx, stop := context.WithTimeout(ctx, sourceTimeout)
	defer stop()
	if relay, ok := s.hub.Copy(); ok {
		above, err := relay.Upstream(ctx, "")
		if err != nil {
			sv.blocked = wire.Block{Part: wire.PartFeed, Text: err.Error()}
			return
		}
		sv.upstream = &above
	}
	var err error
	sv.backlog, err = s.hub.Backlog(ctx, sv.head, maxBacklog)
	if err != nil {
		sv.blocked = wire.Block{Part: wire.PartSource, Text: err.Error()}
	}
}

func (s *surveyor) readEntities(ctx context.Context, sv *survey) error {
	states, err := s.site.Entities().States(ctx)
	if err != nil {
		return err
	}
	sv.entities = make(map[string]store.EntityState, len(states))
	for _, e := range states {
		sv.entities[e.Name] = e
	}
	if slices.ContainsFunc(states, func(e store.EntityState) bool { return e.HasPending }) {
		sv.deferredSince, err = s.site.Entities().DeferredSince(ctx)
		if err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(states, func(e store.EntityState) bool { return e.Problems > 0 }) {
		return nil
	}
	counts, err := s.site.Records().ProblemCounts(ctx)
	sv.problems = map[string][]store.ProblemCount{}
	for _, c := range counts {
		sv.problems[c.Entity] = append(sv.problems[c.Entity], c)
	}
	return err
}

// blockedBy returns the part of the hub that a stall blocks, or "".
func blockedBy(stall health.Stall) wire.Part {
	switch {
	case stall.Role != health.Hub && stall.Role != health.Process:
		return ""
	case stall.Service == health.Temporal:
		return wire.PartTemporal
	}
	return blockingSteps[stall.Step]
}

// findBlock returns why the hub's processes make no batches, or the zero Block.
func (s *surveyor) findBlock(ctx context.Context, sv *survey) (wire.Block, error) {
	reports, err := health.Reports(ctx, s.site)
	if err != nil {
		return wire.Block{}, err
	}
	reports = slices.DeleteFunc(reports, func(r health.Report) bool { return !slices.Contains(r.Roles, health.Hub) })
	if len(reports) == 0 {
		return wire.Block{Part: wire.PartProcess, Text: notRunningText}, nil
	}
	for _, r := range reports {
		for _, stall := range r.Stalls {
			if part := blockedBy(stall); part != "" {
				return wire.Block{Part: part, Text: stall.Reason, Since: stall.Since.UTC()}, nil
			}
		}
	}
	if sv.backlog.Changes == 0 || time.Since(sv.backlog.Oldest) < stuckAfter {
		return wire.Block{}, nil
	}
	last, err := s.site.Log().Batch(ctx, sv.head.Batch)
	if errors.Is(err, wire.ErrNotFound) {
		return wire.Block{}, nil
	}
	if err != nil || time.Since(last.LoggedAt) < stuckAfter {
		return wire.Block{}, err
	}
	text := fmt.Sprintf("changes wait and no batch has been made; look at the workflow of batch %d in Temporal", sv.head.Batch+1)
	return wire.Block{Part: wire.PartHub, Text: text, Since: sv.backlog.Oldest.UTC()}, nil
}
