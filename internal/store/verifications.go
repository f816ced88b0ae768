package store

import (
	"context"
	"time"
)

// Verifications are the outcomes of verify.
type Verifications struct{ handle }

// Verifications returns the handle for the site's verifications.
func (s Site) Verifications() Verifications { return Verifications{handle: s.handle()} }

// Verification is the outcome of one run of verify. The store does not interpret its findings.
type Verification struct {
	Run        string
	Subscriber string
	At         time.Time
	Findings   []byte
}

// Save keeps a run's outcome, and drops those older than keep.
func (h Verifications) Save(ctx context.Context, v Verification, keep time.Duration) error {
	_, err := h.pool.Exec(ctx, `
		WITH expired AS (DELETE FROM tidings_store.verification WHERE site = $1 AND finished_at < now() - $5::interval)
		INSERT INTO tidings_store.verification (site, run, subscriber, findings) VALUES ($1, $2, $3, $4)
		ON CONFLICT (site, run) DO UPDATE SET findings = $4, finished_at = now()`, h.site, v.Run, v.Subscriber, v.Findings, keep)
	return h.wrap(err)
}

const verificationQuery = `SELECT run, subscriber, finished_at, findings FROM tidings_store.verification WHERE site = $1`

// Get returns one run's outcome, or wire.ErrNotFound.
func (h Verifications) Get(ctx context.Context, run string) (Verification, error) {
	v, err := queryOne[Verification](ctx, h.pool, verificationQuery+` AND run = $2`, h.site, run)
	return v, h.wrap(err)
}

// List returns some subscribers' runs of verify, newest first.
func (h Verifications) List(ctx context.Context, subscribers []string, skip, limit int) ([]Verification, error) {
	runs, err := queryAll[Verification](ctx, h.pool,
		verificationQuery+` AND subscriber = ANY ($2) ORDER BY finished_at DESC OFFSET $3 LIMIT $4`, h.site, subscribers, skip, limit)
	return runs, h.wrap(err)
}
