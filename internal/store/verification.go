package store

import (
	"context"
	"time"
)

// Verification is the outcome of one run of verify. Only package apply reads its findings.
type Verification struct {
	Run        string
	Subscriber string
	At         time.Time
	Findings   []byte
}

// Save keeps a run's outcome, and drops those older than keep.
func (s Verifications) Save(ctx context.Context, v Verification, keep time.Duration) error {
	_, err := s.pool.Exec(ctx, `
		WITH expired AS (DELETE FROM tidings_store.verification WHERE site = $1 AND finished_at < now() - $5::interval)
		INSERT INTO tidings_store.verification (site, run, subscriber, findings) VALUES ($1, $2, $3, $4)
		ON CONFLICT (site, run) DO UPDATE SET findings = $4, finished_at = now()`, s.Name, v.Run, v.Subscriber, v.Findings, keep)
	return s.failed(err)
}

const verificationQuery = `SELECT run, subscriber, finished_at, findings FROM tidings_store.verification WHERE site = $1`

// Get returns one run's outcome, or wire.ErrNotFound.
func (s Verifications) Get(ctx context.Context, run string) (Verification, error) {
	v, err := one[Verification](ctx, s.pool, verificationQuery+` AND run = $2`, s.Name, run)
	return v, s.failed(err)
}
