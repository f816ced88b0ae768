package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

var _ target.TriggerCatalog = (*Target)(nil)

// tryReplicaRole turns triggers off until the transaction ends, if the role may, and selects whether they are off.
// Trying is the only test that also holds on hosted servers, whose administrators are no superusers.
const tryReplicaRole = `DO $$ BEGIN SET LOCAL session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN NULL; END $$;
	SELECT current_setting('session_replication_role') = 'replica'`

func becomeReplica(ctx context.Context, conn *pgx.Conn) (bool, error) {
	results, err := conn.PgConn().Exec(ctx, tryReplicaRole).ReadAll()
	if err != nil {
		return false, err
	}
	return string(results[1].Rows[0][0]) == "t", nil
}

// Triggers includes those of the table's partitions and of the tables that inherit from it.
func (t *Target) Triggers(ctx context.Context, table string) (triggers []target.Trigger, err error) {
	err = t.read(ctx, func(tx pgx.Tx) error {
		canSkip, err := becomeReplica(ctx, tx.Conn())
		if err != nil {
			return err
		}
		triggers, err = readTriggers(ctx, tx, table, canSkip)
		return err
	})
	return triggers, t.wrapErr(err)
}

func readTriggers(ctx context.Context, q pgdb.Querier, table string, canSkip bool) ([]target.Trigger, error) {
	rows, _ := q.Query(ctx, `
		WITH RECURSIVE tree(member, depth) AS (
			SELECT to_regclass($1)::oid, 0 UNION SELECT inhrelid, depth + 1 FROM tree JOIN pg_inherits ON inhparent = member)
		SELECT DISTINCT ON (tgname) tgname::text, pronamespace::regnamespace::text = 'tidings', tgenabled::text,
			format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass), quote_ident(session_user)
		FROM tree JOIN pg_trigger ON tgrelid = member JOIN pg_proc p ON p.oid = tgfoid
		WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') ORDER BY tgname, depth`, table)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (trigger target.Trigger, err error) {
		var enabled, role string
		err = row.Scan(&trigger.Name, &trigger.Capture, &enabled, &trigger.Drop, &role)
		trigger.Always = enabled == "A"
		if trigger.Capture {
			trigger.Drop = "DROP SCHEMA tidings CASCADE"
		}
		if !canSkip {
			trigger.CannotSkip = fmt.Sprintf("the role may not set session_replication_role; have a superuser run "+
				"GRANT SET ON PARAMETER session_replication_role TO %s "+
				"(on PostgreSQL 14: ALTER ROLE %[1]s SET session_replication_role = replica)", role)
		}
		return trigger, err
	})
}

// CaptureOwner reads the table tidings.hub.
func (t *Target) CaptureOwner(ctx context.Context) (owner target.CaptureOwner, err error) {
	err = t.pool.QueryRow(ctx, `SELECT coalesce(max(name), ''), coalesce(bool_or(lineage <> tidings.lineage()), false) FROM tidings.hub`).
		Scan(&owner.Hub, &owner.Restored)
	switch pgdb.Code(err) {
	case "42501": // insufficient_privilege
		return target.CaptureOwner{Unreadable: "tidings.hub"}, nil
	case undefinedTable:
		return target.CaptureOwner{}, nil
	}
	return owner, t.wrapErr(err)
}

// writeSession returns the session that makes these writes. Where triggers are to be skipped and the role may not do so,
// it fails rather than fire one.
func (x *tx) writeSession(ctx context.Context, writes []target.Write) (sqltarget.Session, error) {
	if !x.target.SkipTriggers || len(writes) == 0 {
		return x, nil
	}
	isReplica, err := becomeReplica(ctx, x.conn.Conn())
	if err != nil {
		return nil, err
	}
	if isReplica {
		return &replicaSession{tx: x, constraints: map[string][]constraint{}}, nil
	}
	for _, w := range writes {
		triggers, err := readTriggers(ctx, x.conn, w.Table.Name, false)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(triggers, func(t target.Trigger) bool { return !t.Capture && !t.Always }); i >= 0 {
			return nil, fmt.Errorf("trigger %s on table %s cannot be skipped: %s", triggers[i].Name, w.Table.Name, triggers[i].CannotSkip)
		}
	}
	return x, nil
}
