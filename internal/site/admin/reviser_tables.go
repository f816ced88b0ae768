package admin

import (
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/discover"
)

const (
	// The pauses grow with the cost of what is repeated, so that it takes a small share of the time.
	minTablesPause  = time.Second
	maxListPause    = 8 * time.Second
	maxRetryPause   = 15 * time.Second
	tablesPauseRate = 200

	// missingGrace is how long a table must stay away to count as dropped, and not as being swapped or restored.
	missingGrace = 30 * time.Second
)

// tableWatch is what a Reviser remembers of the source's list of tables.
type tableWatch struct {
	nextList     time.Time
	retryAt      map[string]time.Time // by table, for the new ones that have been tried
	missingSince map[string]time.Time // by entity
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
	w.nextList = after(time.Since(began), maxListPause)
	w.removeMissing(r, found.Missing)
	return w.addNew(ctx, r, found.Candidates)
}

// after returns when to repeat some work.
func after(cost, maxPause time.Duration) time.Time {
	return time.Now().Add(min(max(cost*tablesPauseRate, minTablesPause), maxPause))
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
	before := w.retryAt
	w.retryAt = map[string]time.Time{}
	began := time.Now()
	var tried []string
	for _, c := range candidates {
		if c.Applied || c.Obstacle != "" {
			continue
		}
		if began.Before(before[c.Table]) {
			w.retryAt[c.Table] = before[c.Table]
			continue
		}
		tried = append(tried, c.Table)
		e, err := Describe(ctx, r.site, c.Entity)
		if _, broken := errors.AsType[*source.BrokenError](err); broken {
			continue // status says why
		}
		if err != nil {
			return err
		}
		r.put(e)
	}
	for _, table := range tried {
		w.retryAt[table] = after(time.Since(began), maxRetryPause)
	}
	return nil
}
