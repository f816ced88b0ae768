package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// PresenceInterval is how often a running process reports. One that misses three reports is gone.
const PresenceInterval = 4 * time.Second

// Report saves what a process has to say of itself; nil says that it has stopped.
func (s Processes) Report(ctx context.Context, process string, report []byte) error {
	var b pgx.Batch
	b.Queue(`DELETE FROM tidings_store.process WHERE site = $1 AND (name = $2 OR seen_at < now() - interval '1 hour')`, s.Name, process)
	if report != nil {
		b.Queue(`INSERT INTO tidings_store.process VALUES ($1, $2, now(), $3)`, s.Name, process, report)
	}
	return s.failed(s.pool.SendBatch(ctx, &b).Close())
}

// Reports returns the reports of the running processes.
func (s Processes) Reports(ctx context.Context) ([][]byte, error) {
	rows, _ := s.pool.Query(ctx,
		`SELECT report FROM tidings_store.process WHERE site = $1 AND seen_at > now() - $2::interval ORDER BY name`, s.Name, 3*PresenceInterval)
	reports, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
	return reports, s.failed(err)
}
