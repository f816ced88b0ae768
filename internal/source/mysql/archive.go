package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// datetime returns a time as a DATETIME literal in UTC.
func datetime(t time.Time) string { return t.UTC().Format("'2006-01-02 15:04:05.000000'") }

// Archive finds changes without locking, and then moves them by primary key, so that it touches no
// row or gap that the application is writing.
func (s *Source) Archive(ctx context.Context, before time.Time, limit int) (moved int, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		st, err := s.state(ctx, tx, "")
		if err != nil {
			return err
		}
		ids, err := queryStrings(ctx, tx, fmt.Sprintf(`SELECT id FROM tidings_change FORCE INDEX (by_scan)
			WHERE taken BETWEEN 1 AND %d AND made_at < %s ORDER BY taken, id LIMIT %d`, st.notified, datetime(before), limit))
		if err != nil {
			return err
		}
		for chunk := range slices.Chunk(ids, idsPerStatement) {
			in := "IN (" + strings.Join(chunk, ",") + ")"
			_, err := tx.ExecContext(ctx, "INSERT IGNORE INTO tidings_change_archive SELECT * FROM tidings_change WHERE id "+in)
			if err != nil {
				return err
			}
			// A DELETE that scans waits for every uncommitted row on its way. The join makes it look each one up.
			n, err := affected(tx.ExecContext(ctx, `DELETE tidings_change FROM tidings_change_archive AS kept
				STRAIGHT_JOIN tidings_change FORCE INDEX (PRIMARY) ON tidings_change.id = kept.id WHERE kept.id `+in))
			if err != nil {
				return err
			}
			moved += n
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return moved, nil
}

// Prune deletes the oldest first.
func (s *Source) Prune(ctx context.Context, before time.Time, limit int) (deleted int, err error) {
	err = s.write(ctx, func(tx *sql.Tx) error {
		deleted, err = affected(tx.ExecContext(ctx, "DELETE FROM tidings_change_archive WHERE made_at < "+datetime(before)+
			" AND NOT ("+dueAtOrAfter(before)+") ORDER BY made_at, id LIMIT ?", limit))
		return err
	})
	return deleted, err
}

// ArchiveBytes reads the table's statistics, which MySQL caches for a day by default.
func (s *Source) ArchiveBytes(ctx context.Context) (size int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT COALESCE(SUM(data_length + index_length), 0) FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_name = 'tidings_change_archive'`).Scan(&size)
	return size, err
}

// History scans the whole work table, since an index on the key would slow every write.
func (s *Source) History(ctx context.Context, e source.Entity, key wire.Key, limit int) (traces []source.Trace, err error) {
	var columns []mysqldb.Column
	for _, c := range keyColumns(e) {
		columns = append(columns, mysqldb.Column{Column: c})
	}
	if len(key) != len(columns) {
		return nil, nil
	}
	var keyText sql.NullString
	keyExpression := cid(columns, func(i int) string { return literal(columns[i].Column, key[i]) })
	if err := s.db.QueryRowContext(ctx, "SELECT "+keyExpression).Scan(&keyText); err != nil {
		return nil, err
	}
	if !keyText.Valid { // no row can have this key
		return nil, nil
	}
	// The collation ignores trailing spaces, so the lengths are compared too.
	where := fmt.Sprintf("WHERE entity = %s AND cid = %s AND LENGTH(cid) = %d",
		mysqldb.Literal(e.Name), mysqldb.Literal(keyText.String), len(keyText.String))
	query := fmt.Sprintf(`SELECT id, type, made_at, FALSE, IF(%[3]t, content, NULL) FROM tidings_change %[1]s
		UNION ALL SELECT id, type, made_at, TRUE, IF(%[3]t, content, NULL) FROM tidings_change_archive %[1]s
		ORDER BY id DESC LIMIT %[2]d`, where, limit, e.Events)
	var trace source.Trace
	var at string
	var content []byte
	err = forEachRow(ctx, s.db, query, []any{&trace.ID, &trace.Type, &at, &trace.Archived, &content}, func() (err error) {
		trace.At, err = time.Parse(time.DateTime, at)
		traces = append(traces, trace.WithContent(content))
		return err
	})
	return traces, err
}
