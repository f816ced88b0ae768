package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// Inspect implements source.Inspector.
func (s *Source) Inspect(ctx context.Context, read func(source.Snapshot) error) error {
	visible := s.binlog.visible.Load()
	return s.view(ctx, func(tx *sql.Tx) error {
		return read(&snapshot{source: s, tx: tx, verifiedTables: map[string]*verifiedTable{}, visible: visible})
	})
}

// IndirectChanges implements source.IndirectHistorian.
func (s *Source) IndirectChanges(ctx context.Context, e source.Entity, until time.Time, limit int) (traces []source.Trace, err error) {
	latest := func(table, order string, archived bool) string {
		return fmt.Sprintf(`(SELECT c.id, c.type, c.made_at, %[3]t, COALESCE(c.watched, ''), COALESCE(c.content, ''),
				c.watched IS NULL OR c.content IS NULL
			FROM (SELECT id FROM %[1]s WHERE made_at <= %[4]s ORDER BY %[2]s DESC LIMIT %[5]d) AS latest
			STRAIGHT_JOIN %[1]s AS c ON c.id = latest.id WHERE c.entity = %[6]s AND c.cid IS NULL ORDER BY c.id DESC LIMIT %[7]d)`,
			table, order, archived, datetime(until), source.SearchedChanges, mysqldb.Literal(e.Name), limit)
	}
	query := fmt.Sprintf("%s UNION ALL %s ORDER BY id DESC LIMIT %d",
		latest("tidings_change", "id", false), latest("tidings_change_archive", "made_at", true), limit)
	var t source.Trace
	var at string
	err = forEachRow(ctx, s.db, query, []any{&t.ID, &t.Type, &at, &t.Archived, &t.Table, &t.Values, &t.Whole}, func() (err error) {
		t.At, err = time.Parse(time.DateTime, at)
		traces = append(traces, t)
		return err
	})
	return traces, err
}
