package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

const beginInspect = pgdb.BeginSnapshotRead + "; SET LOCAL lock_timeout = '250ms'" + settings

// Inspect implements source.Inspector.
func (s *Source) Inspect(ctx context.Context, read func(source.Snapshot) error) error {
	var readErr error
	err := s.transact(ctx, beginInspect, func(tx pgx.Tx) error {
		readErr = read(&snapshot{tx: tx})
		return readErr
	})
	return cmp.Or(readErr, s.wrapError(err))
}

// IndirectChanges implements source.IndirectHistorian.
func (s *Source) IndirectChanges(ctx context.Context, e source.Entity, until time.Time, limit int) (traces []source.Trace, err error) {
	err = s.transact(ctx, beginRead, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT id, type, made_at, archived, coalesce(watched, ''), coalesce(cid, ''), cid IS NULL FROM (
				(SELECT *, false AS archived FROM tidings.change WHERE made_at <= $2 ORDER BY xid DESC, id DESC LIMIT $3)
				UNION ALL
				(SELECT *, true FROM tidings.change_archive WHERE made_at <= $2 ORDER BY made_at DESC LIMIT $3)
			) c WHERE entity = $1 AND (watched IS NOT NULL OR cid IS NULL) ORDER BY id DESC LIMIT $4`,
			e.Name, until, source.SearchedChanges, limit)
		var t source.Trace
		_, err := pgx.ForEachRow(rows, []any{&t.ID, &t.Type, &t.At, &t.Archived, &t.Table, &t.Values, &t.Whole}, func() error {
			traces = append(traces, t)
			return nil
		})
		return err
	})
	return traces, s.wrapError(err)
}
