package admin

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/source"
)

const (
	minTablesPause = time.Second
	maxListPause   = 8 * time.Second
	listPauseRate  = 200 // times the duration of a listing, so that listings take a small share of the time
	maxRetryPause  = 12 * time.Second

	// missingGrace is how long a table must stay away to count as dropped, and not as being swapped or restored.
	missingGrace = 30 * time.Second
)

// tableWatch is what a Reviser remembers of the source's list of tables.
type tableWatch struct {
	nextList     time.Time
	tries        map[string]try       // by table, the last try at each new one
	missingSince map[string]time.Time // by entity
}

// try is an attempt to publish a table, with the pause before the next.
type try struct {
	at    time.Time
	pause time.Duration
}

// followTables adds the tables that the hub's patterns newly select, and removes the entities of those that are gone.
func (rv *Reviser) followTables(ctx context.Context, r *round) error {
	w, applied := &rv.tables, r.site.Revision
	began := time.Now()
	if applied.Hub.Tables == nil || began.Before(w.nextList) {
		return nil
	}
	found, err := r.site.FindTables(ctx, applied.Definitions)
	if err != nil {
		return err
	}
	w.nextList = time.Now().Add(min(max(time.Since(began)*listPauseRate, minTablesPause), maxListPause))
	w.removeMissing(r, found.Missing)
	return w.addNew(ctx, r, found.Candidates)
}

// removeMissing keeps an entity that a rule or a grant names. Like one that the file defines, it stalls until the file is changed.
func (w *tableWatch) removeMissing(r *round, missing []config.Entity) {
	before := w.missingSince
	w.missingSince = map[string]time.Time{}
	for _, e := range missing {
		since, known := before[e.Name]
		if !known {
			since = time.Now()
		}
		w.missingSince[e.Name] = since
		if time.Since(since) >= missingGrace && !discover.Mentions(r.site.Revision.Definitions, e.Name) {
			r.remove(e.Name)
		}
	}
}

// addNew describes the new tables. One that is still new at the next listing has failed, and is tried less often.
func (w *tableWatch) addNew(ctx context.Context, r *round, candidates []discover.Candidate) error {
	before := w.tries
	w.tries = map[string]try{}
	for _, c := range candidates {
		if c.Applied || c.Obstacle != "" {
			continue
		}
		last := before[c.Table]
		if time.Since(last.at) < last.pause {
			w.tries[c.Table] = last
			continue
		}
		w.tries[c.Table] = try{at: time.Now(), pause: min(max(2*last.pause, minTablesPause), maxRetryPause)}
		e, err := describeMatch(ctx, r.site, c.Entity)
		if _, broken := errors.AsType[*source.BrokenError](err); broken {
			continue // status says why
		}
		if err != nil {
			return err
		}
		r.put(e)
	}
	return nil
}
