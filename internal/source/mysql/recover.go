package mysql

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

var _ source.EventKeeper = (*Source)(nil)

// SQL conditions for the rows of the work table and the archive that are events, and cancellations of events.
const (
	emitted      = `(watched IS NULL AND content LIKE '{"scope":%')`
	cancellation = `(watched IS NULL AND content LIKE '{"cancelled":%')`
)

const idsPerStatement = 900

// dueAtOrAfter returns an SQL condition for the events and cancellations whose deliver_at, their last member, is not before a time.
func dueAtOrAfter(t time.Time) string {
	return fmt.Sprintf(`((%s OR %s) AND SUBSTRING_INDEX(content, '"deliver_at":', -1) BETWEEN '"%s' AND '#') IS TRUE`,
		emitted, cancellation, source.DeliveryTime(t))
}

// Origin implements source.Source.
func (s *Source) Origin(ctx context.Context) (source.Position, error) {
	return s.Recover(ctx, nil, nil)
}

// Recover implements source.EventKeeper. The origin takes all waiting changes other than events without reading them,
// since a resync covers them. As with a scan, they are recorded as taken only when the position is passed back in.
func (s *Source) Recover(ctx context.Context, entities []source.Entity, last source.Position) (origin source.Position, err error) {
	if err := s.write(ctx, func(tx *sql.Tx) error { return s.requeueEvents(ctx, tx, entities, last) }); err != nil {
		return nil, err
	}
	err = s.view(ctx, func(tx *sql.Tx) error {
		st, err := s.state(ctx, tx, "")
		if err != nil {
			return err
		}
		var id int64
		var taken spans
		query := "SELECT id FROM tidings_change FORCE INDEX (by_scan) WHERE taken = 0 AND " + emitted + " IS NOT TRUE ORDER BY id"
		err = forEachRow(ctx, tx, query, []any{&id}, func() error {
			taken = taken.add(id)
			return nil
		})
		if err != nil {
			return err
		}
		// Numbering continues after the scans that a restored source has lost, so that no number is used twice.
		known, _ := decodePosition(last)
		st.taken = max(st.taken, known.Scan)
		st.epoch = rand.Text()
		origin, err = st.child(taken).encode()
		return err
	})
	return origin, err
}

// requeueEvents puts the events that the store may lack back in the work table, as not taken.
func (s *Source) requeueEvents(ctx context.Context, tx *sql.Tx, entities []source.Entity, last source.Position) error {
	st, err := s.state(ctx, tx, "FOR UPDATE")
	if err != nil {
		return err
	}
	lostCondition, err := st.lostCondition(ctx, tx, entities, last)
	if err != nil {
		return err
	}
	for _, from := range []struct {
		table      string
		statements []string // each is followed by a list of ids
	}{
		{table: "tidings_change", statements: []string{"UPDATE tidings_change FORCE INDEX (PRIMARY) SET taken = 0 WHERE id IN "}},
		{table: "tidings_change_archive", statements: []string{
			`INSERT IGNORE INTO tidings_change (id, entity, type, cid, content, made_at)
				SELECT id, entity, type, cid, content, made_at FROM tidings_change_archive WHERE id IN `,
			"DELETE FROM tidings_change_archive WHERE id IN ",
		}},
	} {
		ids, err := queryStrings(ctx, tx, "SELECT id FROM "+from.table+" WHERE taken > 0 AND "+emitted+" AND "+lostCondition)
		if err != nil {
			return err
		}
		for chunk := range slices.Chunk(ids, idsPerStatement) {
			for _, statement := range from.statements {
				if _, err := tx.ExecContext(ctx, statement+"("+strings.Join(chunk, ",")+")"); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// lostCondition returns a condition on the taken events: that they came after the store's last position or, if it
// has none, that they were never published or may have been waiting in it.
func (st state) lostCondition(ctx context.Context, tx *sql.Tx, entities []source.Entity, last source.Position) (string, error) {
	if known, err := decodePosition(last); err == nil {
		return fmt.Sprintf("taken > %d", known.Scan), nil
	}
	newest, err := queryStrings(ctx, tx, fmt.Sprintf(`
		SELECT COALESCE(MAX(made_at), CAST('2000-01-01' AS DATETIME)) FROM (
			SELECT MAX(made_at) AS made_at FROM tidings_change WHERE taken BETWEEN 1 AND %d
			UNION ALL SELECT MAX(made_at) FROM tidings_change_archive WHERE taken > 0) AS published`, st.notified))
	if err != nil {
		return "", err
	}
	lastPublished, err := time.Parse(time.DateTime, newest[0])
	if err != nil {
		return "", err
	}
	since := lastPublished.Add(-source.LongestWait(entities))
	return fmt.Sprintf(`(taken > %d OR content NOT LIKE '%%"merge_key":null,"deliver_at":null}' AND made_at >= %s OR %s)`,
		st.notified, datetime(since), dueAtOrAfter(since)), nil
}

// Cancel implements source.EventKeeper. The cancellation goes straight to the archive, which has an index on event ids.
func (s *Source) Cancel(ctx context.Context, e source.Entity, id string, due time.Time) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO tidings_change_archive (id, made_at, taken, type, entity, cid, content)
			VALUES (UUID_SHORT(), UTC_TIMESTAMP(6), 0, ?, ?, ?, ?)`, source.Delete.Type(e.Code), e.Name, id, source.Cancellation(due))
		return err
	})
}

// Cancelled implements source.EventKeeper.
func (s *Source) Cancelled(ctx context.Context, ids []string) (cancelled []string, err error) {
	err = s.view(ctx, func(tx *sql.Tx) error {
		for chunk := range slices.Chunk(ids, idsPerStatement) {
			literals := make([]string, len(chunk))
			for i, id := range chunk {
				literals[i] = mysqldb.Literal(id)
			}
			found, err := queryStrings(ctx, tx,
				"SELECT cid FROM tidings_change_archive WHERE cid IN ("+strings.Join(literals, ",")+") AND "+cancellation)
			if err != nil {
				return err
			}
			cancelled = append(cancelled, found...)
		}
		return nil
	})
	return cancelled, err
}
