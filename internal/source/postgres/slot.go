package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
)

// ownSlot is an SQL expression for the slot's name. Slots belong to the server, and a database has one hub.
const ownSlot = `(SELECT 'tidings_' || oid FROM pg_catalog.pg_database WHERE datname = current_database())`

const (
	originTimeout = 45 * time.Second
	originPause   = 20 * time.Millisecond
)

// logState describes the slot and the publication as they are now.
type logState struct {
	Server int    // server_version_num
	Slot   string // its name, whether or not it exists

	HasSlot, SlotReady, SlotLost bool

	HasPublication bool
	NameTaken      bool   // by a publication that tidings did not make
	PublishesAll   bool   // its options are as Install sets them
	Version        string // changes with the publication's options

	HasIdentities bool // table tidings.replica_identity exists
}

// Columns that only later versions have are read through to_jsonb.
var logStateQuery = `
	SELECT current_setting('server_version_num')::int, name, s.slot_name IS NOT NULL, s.confirmed_flush_lsn IS NOT NULL,
		coalesce(s.wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, false),
		p.oid IS NOT NULL, p.oid IS NULL AND EXISTS (SELECT FROM pg_publication WHERE pubname = '` + publicationName + `'),
		coalesce(pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot
			AND to_jsonb(p) ->> 'pubgencols' IS DISTINCT FROM 'n', false),
		concat_ws(' ', 'publication', p.oid, p.xmin),
		EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace('tidings') AND relname = 'replica_identity')
	FROM ` + ownSlot + ` own(name) LEFT JOIN pg_replication_slots s ON slot_name = name
		LEFT JOIN pg_publication p ON p.oid = ` + ownPublication

func readLogState(ctx context.Context, q pgdb.Querier) (logState, error) {
	rows, _ := q.Query(ctx, logStateQuery)
	return pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[logState])
}

var (
	_ source.LogReader = (*Source)(nil)
	_ source.LogKeeper = (*Source)(nil)
)

// LogOrigin implements source.LogReader. A slot that works is kept, since a reader may start anywhere past its position.
func (s *Source) LogOrigin(ctx context.Context) (source.LogPosition, error) {
	origin, err := s.logOrigin(ctx, time.Now().Add(originTimeout))
	return origin, s.wrapError(err)
}

func (s *Source) logOrigin(ctx context.Context, deadline time.Time) (source.LogPosition, error) {
	created, err := s.ensureSlot(ctx, deadline)
	undo := func(err error) error {
		if err == nil || !created {
			return err
		}
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		return errors.Join(err, s.dropSlot(cleanup))
	}
	if err != nil {
		return source.LogPosition{}, undo(err)
	}
	origin, err := s.visibleLogEnd(ctx, deadline)
	return origin, undo(err)
}

// ensureSlot returns once the slot is usable. The publication must be older than what is decoded, so it comes first.
// It is looked for again after the slot is made, in case capture was removed meanwhile.
func (s *Source) ensureSlot(ctx context.Context, deadline time.Time) (created bool, err error) {
	for {
		state, err := readLogState(ctx, s.pool)
		switch {
		case err != nil:
			return created, err
		case !state.HasPublication:
			return created, errors.New("publication " + publicationName + " is missing; run tidings apply")
		case state.SlotReady && !state.SlotLost:
			return created, nil
		case time.Now().After(deadline):
			return created, s.openTransactionError(ctx)
		case state.SlotLost:
			err = s.dropSlot(ctx)
		case state.HasSlot: // another process is creating it
			err = sleep.For(ctx, originPause)
		default:
			err = s.createSlot(ctx, state, deadline)
			created = pgdb.Code(err) != duplicateObject // a call that was cut off may have made it
		}
		if err != nil && pgdb.Code(err) != duplicateObject {
			return created, err
		}
	}
}

// createSlot makes no failover slot. A position does not outlast its timeline, so the copy would only hold a standby's log.
func (s *Source) createSlot(ctx context.Context, state logState, deadline time.Time) error {
	timeout := max(time.Until(deadline).Milliseconds(), 1)
	begin := fmt.Sprintf("%s; SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = %d", beginWrite, timeout)
	err := s.transact(ctx, begin, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT FROM pg_create_logical_replication_slot($1, 'pgoutput')`, state.Slot)
		return err
	})
	switch pgdb.Code(err) {
	case queryCanceled:
		return cmp.Or(ctx.Err(), s.openTransactionError(ctx))
	case insufficientPrivilege, wrongState, limitExceeded:
		return fmt.Errorf("creating replication slot %s (tidings check names the remedy): %w", state.Slot, err)
	}
	return err
}

// writers is a query for the transactions that may be writing to this database.
const writers = `SELECT backend_xid::text FROM pg_stat_activity
	WHERE datname = current_database() AND backend_xid IS NOT NULL AND usesysid IS NOT NULL
	UNION SELECT transaction::text FROM pg_prepared_xacts WHERE database = current_database()`

// visibleLogEnd returns the end of the log, once all commits before it are visible. Any open transaction may be such a commit.
func (s *Source) visibleLogEnd(ctx context.Context, deadline time.Time) (source.LogPosition, error) {
	var end source.LogPosition
	err := s.pool.QueryRow(ctx, `SELECT (pg_current_wal_flush_lsn() - '0/0')::bigint, `+serverHistory).Scan(&end.Offset, &end.Resume)
	if err != nil {
		return end, err
	}
	var open []string
	if err := s.pool.QueryRow(ctx, `SELECT ARRAY(`+writers+`)`).Scan(&open); err != nil {
		return end, err
	}
	for len(open) > 0 {
		if time.Now().After(deadline) {
			return source.LogPosition{}, s.openTransactionError(ctx)
		}
		if err := sleep.For(ctx, originPause); err != nil {
			return source.LogPosition{}, err
		}
		err = s.pool.QueryRow(ctx, `SELECT ARRAY((`+writers+`) INTERSECT SELECT unnest($1::text[]))`, open).Scan(&open)
		if err != nil {
			return end, err
		}
	}
	return end, nil
}

// openTransactionError names the oldest transaction that has written, in any database of the server.
func (s *Source) openTransactionError(ctx context.Context) error {
	oldest := "see pg_stat_activity"
	_ = s.pool.QueryRow(ctx, `
		SELECT name FROM (
			SELECT format('the oldest is process %s in database %I', pid, datname), backend_xid FROM pg_stat_activity
			WHERE backend_xid IS NOT NULL
			UNION ALL SELECT format('the oldest is prepared transaction %L in database %I', gid, database), transaction
			FROM pg_prepared_xacts
		) t(name, xid) ORDER BY age(xid) DESC LIMIT 1`).Scan(&oldest) // the advice stands without it
	return fmt.Errorf("reading the log can begin only after the server's open transactions have ended (%s); "+
		"let them end, and try again", oldest)
}

// dropSlotStep ends the slot's reader, and drops the slot.
func dropSlotStep(name string) step {
	slot := " FROM pg_replication_slots WHERE slot_name = " + pgdb.Literal(name)
	return step{statements: []string{
		"SELECT pg_terminate_backend(active_pid, 5000)" + slot + " AND active",
		"SELECT pg_drop_replication_slot(slot_name)" + slot,
	}}
}

func (s *Source) dropSlot(ctx context.Context) error {
	state, err := readLogState(ctx, s.pool)
	if err != nil || !state.HasSlot {
		return err
	}
	return s.runStep(ctx, dropSlotStep(state.Slot), partialRetryTimeout, func(pgx.Tx) error { return nil })
}

// AbandonLog implements source.LogKeeper.
func (s *Source) AbandonLog(ctx context.Context) error { return s.wrapError(s.dropSlot(ctx)) }

// RetainedLog implements source.LogReader. It is what the slot keeps, which is nothing once the slot is lost.
func (s *Source) RetainedLog(ctx context.Context, _ source.LogPosition) (bytes int64, err error) {
	err = s.pool.QueryRow(ctx, `SELECT greatest(max(pg_current_wal_lsn() - restart_lsn), 0)::bigint
		FROM pg_replication_slots WHERE slot_name = `+ownSlot+` AND wal_status <> 'lost'`).Scan(&bytes)
	return bytes, s.wrapError(err)
}
