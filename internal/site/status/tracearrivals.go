package status

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Arrival is what one subscriber, or one remote consumer, has made of the record.
type Arrival struct {
	Subscriber string     `json:"subscriber"`
	Grant      string     `json:"grant,omitzero"` // only a remote consumer has one
	Scope      wire.Scope `json:"scope"`
	Judgement
	writer.Trail
	Applied time.Time `json:"applied,omitzero"`
	Unread  string    `json:"unread,omitzero"` // why the target could not be asked
}

// tracedSubscriber is a subscriber with a rule for the entity.
type tracedSubscriber struct {
	config.Subscriber
	home   store.Site
	status SubscriberStatus // zero if it belongs to another site
}

// readArrivals lists the subscribers, then the consumers, and last the subscribers whose scopes lack the record.
func (t *tracer) readArrivals(ctx context.Context) error {
	subscribers, err := t.subscribers(ctx)
	if err != nil {
		return err
	}
	arrivals := make([]Arrival, len(subscribers))
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, sub := range subscribers {
		group.Go(func() error {
			arrivals[i] = t.arrivalAt(ctx, sub)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var outside []Arrival
	for _, a := range append(arrivals, t.consumerArrivals()...) {
		switch a.Verdict {
		case "":
		case VerdictOutside:
			outside = append(outside, a)
		default:
			t.trace.Arrivals = append(t.trace.Arrivals, a)
		}
	}
	t.trace.Arrivals = append(t.trace.Arrivals, outside...)
	return nil
}

// wildcardCovers reports whether a subscriber's wildcard rule stands for the traced entity. While its hub cannot be asked, it may.
func (t *tracer) wildcardCovers(ctx context.Context, def config.Subscriber) bool {
	if !def.HasWildcard() {
		return false
	}
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	hub, err := t.site.FeedOf(def).Hub(ctx)
	return err != nil || def.Expand(hub).HasOwnRule(t.Entity)
}

func (t *tracer) subscribers(ctx context.Context) (all []tracedSubscriber, err error) {
	concerned := func(def config.Subscriber) bool {
		return t.Within.Contains(def.Scope) && (def.HasOwnRule(t.Entity) || t.wildcardCovers(ctx, def))
	}
	statuses := map[string]SubscriberStatus{}
	for _, sub := range t.current.Subscribers {
		statuses[sub.Name] = sub
	}
	for _, def := range t.site.Revision.Subscribers {
		if concerned(def) {
			all = append(all, tracedSubscriber{Subscriber: def, home: t.site.Store, status: statuses[def.Name]})
		}
	}
	if !t.OtherSites || t.catalog == nil {
		return all, nil
	}
	sites, err := t.site.Store.Sites(ctx)
	if err != nil {
		return nil, err
	}
	for _, other := range slices.DeleteFunc(sites, func(s store.Site) bool { return s.Name == t.site.Store.Name }) {
		rev, err := other.Revisions().Latest(ctx)
		if errors.Is(err, store.ErrNoKey) {
			continue // encrypted for another machine
		}
		if err != nil {
			return nil, err
		}
		for _, def := range rev.Subscribers {
			if def.Feed != "" && concerned(def) {
				all = append(all, tracedSubscriber{Subscriber: def, home: other})
			}
		}
	}
	return all, nil
}

// followsHub reports whether a subscriber reads this site's hub. One whose feed does not answer is taken to read another.
func (t *tracer) followsHub(ctx context.Context, def config.Subscriber) bool {
	if t.catalog == nil || def.Feed == "" {
		return t.catalog != nil
	}
	followed, err := t.site.FeedOf(def).Hub(ctx)
	return err == nil && followed.Name == t.catalog.Name
}

// arrivalAt judges one subscriber. It asks the target only if the record has been in its scope, so a trace stays quick among
// thousands. Another site's subscriber of another hub gets no verdict.
func (t *tracer) arrivalAt(ctx context.Context, sub tracedSubscriber) Arrival {
	ctx, stop := context.WithTimeout(ctx, 2*site.RequestTimeout)
	defer stop()
	a := Arrival{Subscriber: sub.Name, Scope: sub.Scope}
	if !t.followsHub(ctx, sub.Subscriber) {
		if sub.home.Name == t.site.Store.Name {
			t.readTrail(ctx, sub, &a)
			a.Judgement = judgeWithoutHub(a, t.statusOf(sub, a))
		}
		return a
	}
	latest := t.latestFor(sub.Scope)
	if latest.Batch > 0 {
		t.readTrail(ctx, sub, &a)
	}
	current := t.statusOf(sub, a)
	upstream, decided := t.judgeUpstream(sub.Scope)
	switch {
	case decided:
		a.Judgement = upstream
	case a.Unread != "":
		a.Judgement = judgeUnread(a, current, latest)
	case t.entity.Events:
		applied, _ := sub.home.Applies().FirstPast(ctx, sub.Name, latest.Batch, latest.Logged) // zero if none is recorded
		a.Applied = applied.At
		a.Judgement = t.judgeEvent(a, current, applied, latest)
	default:
		a.Judgement = judgeRecord(a, current, latest)
	}
	return a
}

// statusOf returns a subscriber's status with only the reasons that concern the entity, including one that its ledger has just given.
func (t *tracer) statusOf(sub tracedSubscriber, a Arrival) SubscriberStatus {
	current := sub.status
	current.Reasons = t.relevant(current.Reasons)
	if a.Stalled != "" {
		current.addReason(Reason{Part: PartTarget, Entity: t.Entity, Text: a.Stalled})
	}
	return current
}

func (t *tracer) readTrail(ctx context.Context, sub tracedSubscriber, a *Arrival) {
	err := t.site.With(sub.Subscriber, func(e *writer.Engine) (err error) {
		a.Trail, err = e.Trace(ctx, t.Entity, t.Key)
		return err
	})
	if err != nil {
		a.Unread = err.Error()
		return
	}
	a.CorrectVersion(t.latestFor(sub.Scope).Batch)
	applied, _ := sub.home.Applies().OfBatch(ctx, sub.Name, a.Version) // zero if none is recorded
	a.Applied = applied.At
}

// consumerArrivals judges each remote consumer whose grant covers the record, from the position that it reported.
func (t *tracer) consumerArrivals() (all []Arrival) {
	if t.catalog == nil {
		return nil
	}
	covers := map[string]bool{}
	for _, g := range t.catalog.Grants {
		covers[g.Name] = len(g.Entities) == 0 || slices.Contains(g.Entities, t.Entity)
	}
	for _, c := range t.current.Consumers {
		latest := t.latestFor(c.Scope)
		inScope := latest.Batch > 0 || t.readsAny(c.Scope, t.unpublished) || t.readsAny(c.Scope, t.eventScope)
		if !covers[c.Grant] || !t.Within.Contains(c.Scope) || !inScope {
			continue
		}
		a := Arrival{Subscriber: c.Grant, Grant: c.Grant, Scope: c.Scope, Trail: writer.Trail{Reached: c.Batch}}
		if c.Name != "" && c.Name != c.Grant {
			a.Subscriber += " · " + c.Name
		}
		a.Judgement = t.judgeConsumer(c, latest)
		all = append(all, a)
	}
	return all
}
