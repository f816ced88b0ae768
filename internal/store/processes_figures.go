package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Figures are what a subscriber's target said when a process last reached it.
type Figures struct {
	Subscriber string
	Cursor     string
	Batch      int64
	Parked     int
	At         time.Time
}

// SaveFigures keeps each subscriber's figures, unless later ones are kept already.
func (h Processes) SaveFigures(ctx context.Context, all []Figures) error {
	// In one order, so that two processes cannot deadlock.
	slices.SortFunc(all, func(a, b Figures) int { return cmp.Compare(a.Subscriber, b.Subscriber) })
	var b pgx.Batch
	for _, f := range all {
		b.Queue(`
			INSERT INTO tidings_store.figures AS f (site, subscriber, cursor, batch, parked, read_at) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (site, subscriber) DO UPDATE SET cursor = $3, batch = $4, parked = $5, read_at = $6 WHERE f.read_at < $6`,
			h.site, f.Subscriber, f.Cursor, f.Batch, f.Parked, f.At)
	}
	return h.wrap(h.pool.SendBatch(ctx, &b).Close())
}

// Figures returns the last figures of the site's subscribers, by name.
func (h Processes) Figures(ctx context.Context) (map[string]Figures, error) {
	all, err := queryAll[Figures](ctx, h.pool,
		`SELECT subscriber, cursor, batch, parked, read_at FROM tidings_store.figures WHERE site = $1`, h.site)
	byName := make(map[string]Figures, len(all))
	for _, f := range all {
		byName[f.Subscriber] = f
	}
	return byName, h.wrap(err)
}
