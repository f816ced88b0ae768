package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Processes are the reports of the running processes.
type Processes struct{ handle }

// Processes returns the handle for the site's processes.
func (s Site) Processes() Processes { return Processes{handle: s.handle()} }

// PresenceInterval is how often a running process reports. One that misses three reports is gone.
const PresenceInterval = 4 * time.Second

// Report saves a process's report on its own state. A nil report says that it has stopped.
func (h Processes) Report(ctx context.Context, process string, report []byte) error {
	var b pgx.Batch
	b.Queue(`DELETE FROM tidings_store.process WHERE site = $1 AND (name = $2 OR seen_at < now() - interval '1 hour')`, h.site, process)
	if report != nil {
		b.Queue(`INSERT INTO tidings_store.process VALUES ($1, $2, now(), $3)`, h.site, process, report)
	}
	return h.wrap(h.pool.SendBatch(ctx, &b).Close())
}

// Reports returns the reports of the running processes.
func (h Processes) Reports(ctx context.Context) ([][]byte, error) {
	rows, _ := h.pool.Query(ctx,
		`SELECT report FROM tidings_store.process WHERE site = $1 AND seen_at > now() - $2::interval ORDER BY name`,
		h.site, 3*PresenceInterval)
	reports, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
	return reports, h.wrap(err)
}
