package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// TraceQuery names a record or an event, and who asks.
type TraceQuery struct {
	Entity     string
	Key        wire.Key
	Within     wire.Scope // the trace tells nothing of what lies outside it
	OtherSites bool       // also ask the subscribers of other sites that share the store
}

// Trace is one record's path from the source to each subscriber.
type Trace struct {
	Judgement                   // of the record at the hub; zero in a site without one
	DueAt        time.Time      `json:"due_at,omitzero"` // of an event that waits
	Changes      []source.Trace `json:"changes"`
	Unread       string         `json:"unread,omitzero"` // why the source could not be asked for them
	Origin       Note           `json:"origin,omitzero"` // where the latest publication came from, if no change explains it
	Publications []Publication  `json:"publications"`
	Arrivals     []Arrival      `json:"arrivals"`
}

// Publication is a batch that had an entry for the record.
type Publication struct {
	Batch     int64      `json:"batch"`
	Topic     string     `json:"topic"`
	Scope     wire.Scope `json:"-"`
	Op        wire.Op    `json:"op,omitzero"` // known for the latest on each topic
	Logged    time.Time  `json:"logged,omitzero"`
	Published time.Time  `json:"published,omitzero"`

	scanned time.Time
}

// tracer gathers the evidence for one Trace.
type tracer struct {
	TraceQuery
	site    *site.Site
	current Status
	trace   Trace

	catalog *hub.Catalog // nil in a site without a hub
	entity  *hub.Entity

	unpublished []wire.Scope // where the source has a state that no batch has had
	problem     string       // why the record cannot be published
	uncompared  bool         // the source could not be read, so unpublished is not known
	eventScope  []wire.Scope // of an event, if it is known
	expires     time.Time    // of an event, if it does
}

// ReadTrace follows a record from the source, through the batches that published it, to each subscriber. The verdicts rest on
// what the source and the targets hold now. The site's current status supplies the reasons, and the positions of remote consumers.
func ReadTrace(ctx context.Context, s *site.Site, current Status, q TraceQuery) (Trace, error) {
	t := &tracer{TraceQuery: q, site: s, current: current}
	if s.Hub != nil {
		if err := t.readHub(ctx); err != nil {
			return Trace{}, err
		}
	}
	if err := t.readArrivals(ctx); err != nil {
		return Trace{}, err
	}
	if q.Within != "" { // the source's changes have no scope, and would tell of records outside this one
		t.trace.Changes = nil
		t.trace.Unread = ""
		t.trace.Origin = Note{}
	}
	return t.trace, nil
}

func (t *tracer) readHub(ctx context.Context) (err error) {
	_, t.catalog, err = t.site.Hub.Current(ctx)
	if err != nil {
		return err
	}
	t.entity, err = t.catalog.Entity(t.Entity)
	if err != nil {
		return err
	}
	if len(t.Key) != len(t.entity.Schema.Key) {
		problem := fmt.Sprintf("the key of %s is %v; give one value for each", t.Entity, t.entity.Schema.Key)
		return &config.Error{Problems: []string{problem}}
	}
	if t.entity.Events {
		return t.readEvent(ctx)
	}
	return t.readRecord(ctx)
}

// reads reports whether a reader of one scope gets the entity's entries of another.
func (t *tracer) reads(reader, scope wire.Scope) bool {
	return reader.Contains(scope) || t.entity.Shared && scope.Contains(reader)
}

func (t *tracer) readsAny(reader wire.Scope, scopes []wire.Scope) bool {
	return slices.ContainsFunc(scopes, func(scope wire.Scope) bool { return t.reads(reader, scope) })
}

// latestFor returns the latest publication that a reader of a scope gets, or the zero one. Of a record that has moved within
// the scope, that is the new state and not the removal.
func (t *tracer) latestFor(reader wire.Scope) (latest Publication) {
	for _, p := range t.trace.Publications {
		if t.reads(reader, p.Scope) && (p.Batch > latest.Batch || p.Batch == latest.Batch && !isRemoval(p.Op)) {
			latest = p
		}
	}
	return latest
}

func isRemoval(op wire.Op) bool { return op == wire.Delete || op == wire.Leave }

// addPublications adds the batches of those places that the asker may see, and keeps the newest first.
func (t *tracer) addPublications(ctx context.Context, places ...store.Publication) error {
	for _, place := range places {
		if !t.reads(t.Within, place.Scope) {
			continue
		}
		for _, version := range place.Versions {
			b, err := t.site.Store.Log().Batch(ctx, version)
			if err != nil && !errors.Is(err, wire.ErrNotFound) {
				return err
			}
			p := Publication{
				Batch: version, Topic: t.catalog.Topics().Messages(t.Entity, place.Scope), Scope: place.Scope, Op: place.Op,
				Logged: b.LoggedAt, scanned: store.ScanTime(b.ID),
			}
			if b.PublishedAt != nil {
				p.Published = *b.PublishedAt
			}
			t.trace.Publications = append(t.trace.Publications, p)
			place.Op = "" // the store keeps only the latest version's operation
		}
	}
	slices.SortStableFunc(t.trace.Publications, func(a, b Publication) int { return cmp.Compare(b.Batch, a.Batch) })
	return nil
}

// entityState returns the entity's state in the site's status, or the zero one.
func (t *tracer) entityState() store.EntityState {
	if t.current.Hub == nil {
		return store.EntityState{}
	}
	for _, e := range t.current.Hub.Entities {
		if e.Name == t.Entity {
			return e
		}
	}
	return store.EntityState{}
}

func (t *tracer) yetToPublish() Judgement {
	reasons := t.hubReasons()
	switch {
	case t.entityState().Paused:
		return judged(VerdictOnItsWay, note("Its entity is paused, so the hub has yet to publish it."), reasons...)
	case t.current.Hub != nil && t.current.Hub.State == Stopped:
		return judged(VerdictOnItsWay, note("No process runs the hub, which has yet to publish it."), reasons...)
	}
	return judged(VerdictOnItsWay, note("The hub has yet to publish its latest state."), reasons...)
}

// hubReasons returns what keeps the hub from publishing the entity.
func (t *tracer) hubReasons() []Reason {
	if t.current.Hub == nil {
		return nil
	}
	return t.relevant(t.current.Hub.Reasons)
}

// relevant leaves out the reasons of other entities, and those of the broker, without which the feed still delivers.
func (t *tracer) relevant(reasons []Reason) []Reason {
	return slices.DeleteFunc(slices.Clone(reasons), func(r Reason) bool {
		return r.Part == PartBroker || r.Entity != "" && r.Entity != t.Entity
	})
}
