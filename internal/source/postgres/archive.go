package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// beginIndexScan begins a transaction whose statements walk an index and stop at their limit, whatever the statistics say.
const beginIndexScan = beginWrite + "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off"

// passedCondition is an SQL condition that selects the changes which a position has passed. $1 to $6 are the position's passedArgs.
const passedCondition = `(xid < $1::xid8 AND xid <> ALL (coalesce($2::xid8[], '{}'))
	OR xid < $3::xid8 AND (xid, id) <= ($5::xid8, $6::int8) AND xid <> ALL (coalesce($4::xid8[], '{}')))`

// passedArgs returns the arguments of passedCondition, followed by more.
func (p position) passedArgs(more ...any) []any {
	return append([]any{p.Taken.End, p.Taken.Open, p.Paging.End, p.Paging.Open, p.XID, p.ID}, more...)
}

// Archive implements source.Source.
func (s *Source) Archive(ctx context.Context, before time.Time, limit int) (moved int, err error) {
	err = s.transact(ctx, beginIndexScan, func(tx pgx.Tx) error {
		var notified []byte
		err := tx.QueryRow(ctx, `
			SELECT notified::text FROM tidings.hub WHERE name = $1 AND lineage = tidings.lineage() AND notified IS NOT NULL`,
			s.options.Hub).Scan(&notified)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		p, err := decodePosition(notified)
		if err != nil {
			return err
		}
		tag, err := tx.Exec(ctx, `
			WITH moved AS (
				DELETE FROM tidings.change WHERE ctid = ANY (ARRAY(
					SELECT ctid FROM tidings.change
					WHERE xid < greatest($1::xid8, $3::xid8) AND made_at < $7 AND `+passedCondition+`
					ORDER BY xid, id LIMIT $8))
				RETURNING *)
			INSERT INTO tidings.change_archive SELECT * FROM moved`, p.passedArgs(before, limit)...)
		moved = int(tag.RowsAffected())
		return err
	})
	return moved, s.wrapError(err)
}

// Prune implements source.Source.
func (s *Source) Prune(ctx context.Context, before time.Time, limit int) (deleted int, err error) {
	err = s.transact(ctx, beginIndexScan, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, `DELETE FROM tidings.change_archive WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM tidings.change_archive WHERE made_at < $1 AND NOT (`+dueAtOrAfter("$3")+`) ORDER BY made_at LIMIT $2))`,
			before, limit, source.DeliveryTime(before))
		deleted = int(tag.RowsAffected())
		return err
	})
	return deleted, s.wrapError(err)
}

// ArchiveBytes implements source.ArchiveSizer.
func (s *Source) ArchiveBytes(ctx context.Context) (size int64, err error) {
	err = s.transact(ctx, beginRead, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT coalesce(pg_total_relation_size(to_regclass('tidings.change_archive')), 0)`).Scan(&size)
	})
	return size, s.wrapError(err)
}

// History implements source.Source. It reads the whole work table, which has no index for it.
func (s *Source) History(ctx context.Context, e source.Entity, key wire.Key, limit int) (traces []source.Trace, err error) {
	columns := keyColumns(e)
	if e.Events {
		columns[0].Type = "uuid"
	}
	inputs := newTuples(columns)
	if !inputs.addKey(key) {
		return nil, nil
	}
	err = s.transact(ctx, beginRead, func(tx pgx.Tx) error {
		if _, err := inputs.dropUnreadable(ctx, tx); err != nil {
			return err
		}
		if inputs.len() == 0 {
			return nil
		}
		var cid string
		if err := tx.QueryRow(ctx, "SELECT "+cidOf("k", columns)+" FROM "+inputs.from("k"), inputs.args()...).Scan(&cid); err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, `
			SELECT id, type, made_at, archived, CASE WHEN $4 THEN content::text END
			FROM (SELECT *, false AS archived FROM tidings.change UNION ALL SELECT *, true FROM tidings.change_archive) c
			WHERE left(cid, 100) COLLATE "C" = left($2, 100) AND cid = $2 AND entity = $1 AND watched IS NULL
			ORDER BY id DESC LIMIT $3`, e.Name, cid, limit, e.Events)
		var t source.Trace
		var content []byte
		_, err := pgx.ForEachRow(rows, []any{&t.ID, &t.Type, &t.At, &t.Archived, &content}, func() error {
			traces = append(traces, t.WithContent(content))
			return nil
		})
		return err
	})
	return traces, s.wrapError(err)
}
