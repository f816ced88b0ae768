package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const tracedChanges = 10

// Trace is one record's path from the source to each subscriber that shares the store.
type Trace struct {
	Changes      []source.Trace `json:"changes"`
	Unread       string         `json:"unread,omitzero"` // why the source could not be asked for them
	Publications []Publication  `json:"publications"`
	Arrivals     []Arrival      `json:"arrivals"`
}

// Publication is a batch that had an entry for the record.
type Publication struct {
	Batch     int64     `json:"batch"`
	Topic     string    `json:"topic"`
	Op        wire.Op   `json:"op,omitzero"` // known for the latest on each topic
	Logged    time.Time `json:"logged,omitzero"`
	Published time.Time `json:"published,omitzero"`
}

// Arrival is what one subscriber has made of the record.
type Arrival struct {
	Subscriber string `json:"subscriber"`
	writer.Trail
	Applied time.Time `json:"applied,omitzero"`
	Unread  string    `json:"unread,omitzero"` // why the target could not be asked
}

// ReadTrace follows a record from the source, through the batches that published it, to each subscriber.
func ReadTrace(ctx context.Context, s *site.Site, entity string, key wire.Key) (Trace, error) {
	var t Trace
	hub := ""
	if s.Hub != nil {
		hub = s.Revision.Hub.Name
		if err := traceHub(ctx, s, entity, key, &t); err != nil {
			return t, err
		}
	}
	sites, err := s.Store.Sites(ctx)
	if err != nil {
		return t, err
	}
	for _, other := range sites {
		rev, err := other.Revisions().Latest(ctx)
		if errors.Is(err, store.ErrNoKey) {
			continue // encrypted for another machine
		}
		if err != nil {
			return t, err
		}
		for _, def := range rev.Subscribers {
			if !readsEntity(def, entity) {
				continue
			}
			isOwn := other.Name == s.Store.Name && (def.Feed == "" || hub == "")
			if isOwn || def.Feed != "" && follows(ctx, s, def, hub) {
				t.Arrivals = append(t.Arrivals, readArrival(ctx, s, other, def, entity, key))
			}
		}
	}
	return t, nil
}

func readsEntity(def config.Subscriber, entity string) bool {
	return slices.ContainsFunc(def.Rules, func(r config.Rule) bool { return r.Entity == entity })
}

// follows reports whether a subscriber's feed answers, and belongs to the named hub.
func follows(ctx context.Context, s *site.Site, def config.Subscriber, hub string) bool {
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	followed, err := s.FeedOf(def).Hub(ctx)
	return err == nil && followed.Name == hub
}

func traceHub(ctx context.Context, s *site.Site, entity string, key wire.Key, t *Trace) error {
	_, catalog, err := s.Hub.Current(ctx)
	if err != nil {
		return err
	}
	e, err := catalog.Entity(entity)
	if err != nil {
		return err
	}
	if len(key) != len(e.Schema.Key) {
		return &config.Error{Problems: []string{fmt.Sprintf("the key of %s is %v; give one value for each", entity, e.Schema.Key)}}
	}
	t.Changes, err = s.Source.History(ctx, e.Entity, key, tracedChanges)
	if err != nil {
		t.Unread = err.Error()
	}
	places, err := s.Store.Records().Publications(ctx, e.ID, key)
	for _, place := range places {
		for _, version := range place.Versions {
			b, err := s.Store.Log().Batch(ctx, version)
			if err != nil && !errors.Is(err, wire.ErrNotFound) {
				return err
			}
			p := Publication{Batch: version, Topic: catalog.Topics().Messages(entity, place.Scope), Op: place.Op, Logged: b.LoggedAt}
			if b.PublishedAt != nil {
				p.Published = *b.PublishedAt
			}
			t.Publications = append(t.Publications, p)
			place.Op = "" // the store keeps only the latest version's operation
		}
	}
	slices.SortStableFunc(t.Publications, func(a, b Publication) int { return int(b.Batch - a.Batch) })
	return err
}

func readArrival(ctx context.Context, s *site.Site, home store.Site, def config.Subscriber, entity string, key wire.Key) Arrival {
	ctx, stop := context.WithTimeout(ctx, 2*site.RequestTimeout)
	defer stop()
	a := Arrival{Subscriber: def.Name}
	err := s.With(def, func(e *writer.Engine) (err error) {
		a.Trail, err = e.Trace(ctx, entity, key)
		return err
	})
	if err != nil {
		a.Unread = err.Error()
		return a
	}
	if applied, err := home.Applies().OfBatch(ctx, def.Name, a.Version); err == nil {
		a.Applied = applied.At
	}
	return a
}
