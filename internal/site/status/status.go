// Package status reports on a site: the state of its hub, subscribers and consumers, the path of one record,
// and whether subscribers have caught up.
package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const (
	maxBacklog  = 1_000_000 // counting stops here
	maxProblems = 20
	stuckAfter  = 30 * time.Second // without progress while work waits
)

// Read returns a site's status. It fails only when the store does: any other server's failure is reported as a stall.
func Read(ctx context.Context, s *site.Site) (Status, error) {
	reports, err := health.Reports(ctx, s.Store)
	if err != nil {
		return Status{}, err
	}
	status := Status{Revision: s.Revision.Number, Subscribers: make([]SubscriberStatus, len(s.Revision.Subscribers))}
	for _, r := range reports {
		status.Processes = append(status.Processes, r.Process)
	}
	if s.Hub != nil {
		status.Hub, err = readHub(ctx, s, activityOf(reports, health.Hub))
		if err != nil {
			return Status{}, err
		}
		status.Consumers, err = ReadConsumers(ctx, s)
		if err != nil {
			return Status{}, err
		}
	}
	desired, err := s.Store.DesiredState(ctx)
	if err != nil {
		return Status{}, err
	}
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, def := range s.Revision.Subscribers {
		sub := &status.Subscribers[i]
		*sub = SubscriberStatus{Name: def.Name, Activity: activityOf(reports, def.Name), Target: def.Target.String()}
		for _, r := range reports {
			sub.Skipped += r.Skipped[def.Name]
		}
		if def.Feed == "" {
			sub.LagSeconds = status.Hub.LagSeconds
		}
		group.Go(func() error {
			var loading bool
			err := s.With(def, func(e *writer.Engine) (err error) {
				loading, err = sub.read(ctx, e)
				return err
			})
			sub.addStall(err)
			sub.setState(loading)
			if slices.Contains(desired.Paused, def.Name) {
				sub.State = Paused
			}
			return nil
		})
	}
	return status, group.Wait()
}

func activityOf(reports []health.Report, role string) Activity {
	var a Activity
	for _, r := range reports {
		a.Running = a.Running || slices.Contains(r.Roles, role)
		for _, stall := range r.Stalls {
			if stall.Role == role {
				a.addStall(errors.New(stall.Reason))
			}
		}
	}
	return a
}

// addStall records a reason for a stall once. A nil error is ignored.
func (a *Activity) addStall(err error) {
	if err != nil && !slices.Contains(a.Stalls, err.Error()) {
		a.Stalls = append(a.Stalls, err.Error())
		a.Reasons = append(a.Reasons, Reason{Part: PartProcess, Text: err.Error()})
	}
}

// raiseLag raises the lag to the age of a waiting change. The zero time means that none waits.
func (a *Activity) raiseLag(oldest time.Time) {
	if !oldest.IsZero() {
		a.LagSeconds = max(a.LagSeconds, time.Since(oldest).Round(time.Millisecond).Seconds(), 0.001)
	}
}

func (a *Activity) setState(loading bool) {
	switch {
	case !a.Running:
		a.State = Stopped
	case len(a.Stalls) > 0:
		a.State = Stalled
	case loading:
		a.State = Loading
	case a.LagSeconds > 0:
		a.State = Behind
	default:
		a.State = UpToDate
	}
}

func readHub(ctx context.Context, s *site.Site, a Activity) (*HubStatus, error) {
	head, err := s.Hub.Head(ctx)
	if err != nil {
		return nil, err
	}
	h := &HubStatus{Name: s.Revision.Hub.Name, Activity: a, Epoch: head.Epoch, Batch: head.Batch}
	h.Entities, err = s.Store.Entities().States(ctx)
	if err != nil {
		return nil, err
	}
	h.Problems, err = s.Store.Records().Problems(ctx, maxProblems)
	if err != nil {
		return nil, err
	}
	unpublished, err := s.Store.Log().Unpublished(ctx, head.Batch, 1)
	if err != nil {
		return nil, err
	}
	last, err := s.Store.Log().Batch(ctx, head.Batch)
	if err != nil {
		return nil, err
	}
	if len(unpublished) > 0 {
		h.Unpublished = head.Batch - unpublished[0].Number + 1
	}
	loading := false
	for _, e := range h.Entities {
		if e.HasPending && !e.Paused {
			loading = true
		}
		if e.Broken != "" {
			h.addStall(fmt.Errorf("entity %s: %s", e.Name, e.Broken))
		}
	}
	err = readSource(ctx, s, head, h)
	h.addStall(err)
	if h.Running && len(h.Stalls) == 0 && h.LagSeconds > stuckAfter.Seconds() && time.Since(last.LoggedAt) > stuckAfter {
		h.addStall(fmt.Errorf("changes wait and no batch has been made; look at workflow %s/batch/%d in Temporal", h.Name, head.Batch+1))
	}
	if h.Running && len(h.Stalls) == 0 && len(unpublished) > 0 && time.Since(unpublished[0].LoggedAt) > stuckAfter {
		h.addStall(fmt.Errorf("batch %d and those after it have not reached the broker; check that it runs and admits the hub",
			unpublished[0].Number))
	}
	h.setState(loading)
	return h, nil
}

// readSource adds the source's backlog, archive size, faults and drift to h.
func readSource(ctx context.Context, s *site.Site, head store.Head, h *HubStatus) error {
	ctx, stop := context.WithTimeout(ctx, 4*site.RequestTimeout)
	defer stop()
	backlog, err := backlogSince(ctx, s.Source, head, s.Hub.Head)
	if err != nil {
		return err
	}
	h.Backlog = backlog.Changes
	h.raiseLag(backlog.Oldest)
	if sizer, ok := s.Source.(source.ArchiveSizer); ok {
		size, err := sizer.ArchiveBytes(ctx)
		if err != nil {
			return err
		}
		h.Archive = &ArchiveStatus{Bytes: size, Keep: s.Revision.Hub.Archive.KeepChanges}
	}
	findings, err := s.Source.Check(ctx, s.Revision.Entities)
	for _, f := range findings {
		text := f.Text
		if f.Entity != "" {
			text = "entity " + f.Entity + ": " + text
		}
		switch f.Severity {
		case source.Fault:
			h.addStall(errors.New(text))
		case source.Drift:
			h.Drift = append(h.Drift, text)
		}
	}
	return err
}

// backlogSince counts the changes after a head. If the hub makes a batch meanwhile, the source may report the old
// position as a restore (ErrRewound), so it is asked again with the latest head.
func backlogSince(
	ctx context.Context, src source.Source, head store.Head, latest func(context.Context) (store.Head, error),
) (source.Backlog, error) {
	for {
		backlog, err := src.Backlog(ctx, head.Position, maxBacklog)
		if !errors.Is(err, source.ErrRewound) {
			return backlog, err
		}
		asked := head.Position
		head, err = latest(ctx)
		if err != nil {
			return source.Backlog{}, err
		}
		if slices.Equal(head.Position, asked) {
			return source.Backlog{}, source.ErrRewound
		}
	}
}

func (sub *SubscriberStatus) read(ctx context.Context, e *writer.Engine) (loading bool, err error) {
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	state, err := e.State(ctx)
	if err != nil {
		return false, err
	}
	lag, err := e.Lag(ctx, state)
	sub.Batch = max(state.Batch, lag.Through)
	sub.Parked = state.Parked
	sub.raiseLag(lag.Since)
	return lag.Loading || state.Sweep != nil, err
}
