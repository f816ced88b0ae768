package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// replicaSession writes under session_replication_role = replica. PostgreSQL enforces foreign keys and deferrable unique
// constraints with triggers, which that setting turns off too, so the session checks them itself at the end of each attempt.
// It runs no cascade: a row that others still refer to is refused.
type replicaSession struct {
	*tx
	constraints map[string][]constraint // by table
}

// SkipsCascades keeps keys from being updated, which would leave orphans here.
func (*replicaSession) SkipsCascades() {}

var _ sqltarget.CascadeSkipper = (*replicaSession)(nil)

// constraintKind says how a constraint concerns a table.
type constraintKind string

const (
	refersToParent   constraintKind = "parent"
	referredByChild  constraintKind = "child"
	deferrableUnique constraintKind = "unique"
)

// constraint is one that the server does not enforce on a replica. In its SQL, c is the child's row and p the parent's.
// A unique constraint has its table in both places.
type constraint struct {
	Kind          constraintKind
	Name          string
	Child, Parent string   // as in a FROM clause
	From, To      []string // the child's columns and the parent's
	Match         string   // the condition that joins c and p
	ToTypes       string   // the parent's columns with their types
	CanLock       bool     // the role may lock the parent's rows
}

// constraintsQuery covers a table's partitions. It leaves out the copies that partitions have of a listed constraint.
const constraintsQuery = `
	WITH tree(member) AS (SELECT $1::text::regclass::oid UNION SELECT relid::oid FROM pg_partition_tree($1::text::regclass)),
	found(kind, name, child, parent, child_key, parent_key) AS (
		SELECT 'parent', conname, conrelid, confrelid, conkey, confkey FROM pg_constraint k
		WHERE contype = 'f' AND conrelid IN (TABLE tree)
			AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = k.conparentid AND conrelid IN (TABLE tree))
		UNION ALL
		SELECT 'child', conname, conrelid, confrelid, conkey, confkey FROM pg_constraint k
		WHERE contype = 'f' AND confrelid IN (TABLE tree)
			AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = k.conparentid AND confrelid IN (TABLE tree))
		UNION ALL
		SELECT 'unique', conname, conrelid, conrelid, conkey, conkey FROM pg_constraint
		WHERE contype IN ('p', 'u') AND condeferrable AND conrelid IN (TABLE tree))
	SELECT kind, name::text,
		(SELECT CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || oid::regclass::text FROM pg_class WHERE oid = child),
		(SELECT CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || oid::regclass::text FROM pg_class WHERE oid = parent),
		pairs.*, has_any_column_privilege(parent, 'UPDATE')
	FROM found, LATERAL (
		SELECT array_agg(c.attname::text), array_agg(p.attname::text),
			string_agg(format('p.%I = c.%I', p.attname, c.attname) || CASE WHEN p.attcollation IN (0, c.attcollation) THEN ''
				ELSE ' COLLATE ' || p.attcollation::regcollation::text END, ' AND '),
			string_agg(format('%I %s', p.attname, format_type(p.atttypid, p.atttypmod)), ', ')
		FROM unnest(child_key, parent_key) k(child_number, parent_number),
			LATERAL (SELECT * FROM pg_attribute WHERE attrelid = child AND attnum = child_number OFFSET 0) c,
			LATERAL (SELECT * FROM pg_attribute WHERE attrelid = parent AND attnum = parent_number OFFSET 0) p) pairs
	ORDER BY 1, 2`

func (r *replicaSession) constraintsOf(ctx context.Context, table string) ([]constraint, error) {
	if known, ok := r.constraints[table]; ok {
		return known, nil
	}
	rows, _ := r.conn.Query(ctx, constraintsQuery, table)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[constraint])
	if err != nil {
		return nil, err
	}
	r.constraints[table] = found
	return found, nil
}

// constraintCheck is a query that returns the values that violate a constraint, or no row.
type constraintCheck struct {
	constraint
	sql    string
	params [][]byte
}

// Attempt undoes the writes if they leave a constraint violated.
func (r *replicaSession) Attempt(ctx context.Context, rowSets []sqltarget.RowSet) error {
	rowSets = deletesFirst(rowSets)
	checks, err := r.checksFor(ctx, rowSets)
	if err != nil {
		return err
	}
	if len(checks) == 0 {
		return r.tx.Attempt(ctx, rowSets)
	}
	if err := r.Exec(ctx, "SAVEPOINT tidings_replica"); err != nil {
		return err
	}
	outcome := r.writeAndCheck(ctx, rowSets, checks)
	end := "RELEASE SAVEPOINT tidings_replica"
	if _, refused := errors.AsType[*sqltarget.RowError](outcome); refused {
		end = "ROLLBACK TO SAVEPOINT tidings_replica; " + end
	} else if outcome != nil {
		return outcome
	}
	if err := r.Exec(ctx, end); err != nil {
		return err
	}
	return outcome
}

// deletesFirst frees the unique values of a row whose key changes. That is safe on a replica, where no delete cascades.
func deletesFirst(rowSets []sqltarget.RowSet) []sqltarget.RowSet {
	var deletes, writes []sqltarget.RowSet
	for _, s := range rowSets {
		if s.Action == target.Delete {
			deletes = append(deletes, s)
		} else {
			writes = append(writes, s)
		}
	}
	return append(deletes, writes...)
}

func (r *replicaSession) writeAndCheck(ctx context.Context, rowSets []sqltarget.RowSet, checks []constraintCheck) error {
	if err := r.tx.Attempt(ctx, rowSets); err != nil {
		return err
	}
	var batch pgconn.Batch
	for _, c := range checks {
		batch.ExecParams(c.sql, c.params, nil, pgdb.AllBinary, nil)
	}
	results, err := r.conn.Conn().PgConn().ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		return err
	}
	for i, result := range results {
		if len(result.Rows) > 0 {
			return checks[i].violation(string(result.Rows[0][0]))
		}
	}
	return nil
}

// checksFor must run before the writes, since it reads the values that they may take away from referring rows.
func (r *replicaSession) checksFor(ctx context.Context, rowSets []sqltarget.RowSet) (checks []constraintCheck, err error) {
	for _, s := range rowSets {
		constraints, err := r.constraintsOf(ctx, s.Table.Name)
		if err != nil {
			return nil, err
		}
		keyShape := *s.Shape
		keyShape.Columns = s.Columns[:s.KeyLen]
		keys := sqltarget.RowSet{Shape: &keyShape, Rows: s.Rows}
		keyParams := params(keys)
		for _, c := range constraints {
			if c.Kind != referredByChild {
				if s.Action != target.Delete {
					checks = append(checks, constraintCheck{constraint: c, sql: c.writtenRowsQuery(keys), params: keyParams})
				}
				continue
			}
			overwritten := slices.ContainsFunc(c.To, func(column string) bool { return s.Index(column) >= s.KeyLen })
			if s.Action != target.Delete && !overwritten {
				continue
			}
			query := "SELECT json_agg(p.*) FROM " + storedRows(keys, c.Parent, c.To) + " p"
			results, err := r.try(ctx, s, []statement{{sql: query, params: keyParams}})
			if err != nil {
				return nil, err
			}
			if before := results[0].Rows[0][0]; len(before) > 0 {
				checks = append(checks, constraintCheck{constraint: c, sql: c.orphansQuery(), params: [][]byte{before}})
			}
		}
	}
	return checks, nil
}

// storedRows returns a subquery for some columns of the stored rows that have the given keys.
func storedRows(keys sqltarget.RowSet, table string, columns []string) string {
	return fmt.Sprintf("(SELECT stored.* FROM %s v, LATERAL (SELECT %s FROM %s t WHERE %s OFFSET 0) stored)",
		givenRows(keys), qualified("t", columns), table, sameKey(keys))
}

func qualified(alias string, columns []string) string {
	list := make([]string, len(columns))
	for i, name := range columns {
		list[i] = alias + "." + quote(name)
	}
	return strings.Join(list, ", ")
}

// writtenRowsQuery finds a written row that has no parent, or that has a duplicate. Like the server's own check,
// it locks each parent against being deleted.
func (c constraint) writtenRowsQuery(keys sqltarget.RowSet) string {
	partners := "SELECT FROM " + c.Parent + " p WHERE " + c.Match
	violated := "NOT EXISTS (" + partners + " OFFSET 0)"
	if c.Kind == deferrableUnique {
		violated = "EXISTS (" + partners + " OFFSET 1)"
	} else if c.CanLock {
		violated = "NOT EXISTS (" + partners + " FOR KEY SHARE)"
	}
	return fmt.Sprintf("SELECT ROW(%s)::text FROM (SELECT DISTINCT * FROM %s c) c WHERE ROW(%[1]s) IS NOT NULL AND %[3]s LIMIT 1",
		qualified("c", c.From), storedRows(keys, c.Child, c.From), violated)
}

// orphansQuery finds a row that refers to one of the parent's earlier values, which come as JSON, and has no parent now.
// The child's columns may have no index, so the planner is left to choose the join.
func (c constraint) orphansQuery() string {
	return fmt.Sprintf(`SELECT ROW(%s)::text FROM json_to_recordset($1::text::json) p(%s) JOIN %s c ON %s
		WHERE NOT EXISTS (SELECT FROM %s p WHERE %[4]s OFFSET 0) LIMIT 1`, qualified("c", c.From), c.ToTypes, c.Child, c.Match, c.Parent)
}

func (c constraint) violation(values string) *sqltarget.RowError {
	columns := c.From
	cause := sqltarget.ForeignKeyViolation
	format := "violates foreign key constraint %q: key (%s)=%s is not present in table %s"
	table := c.Parent
	switch c.Kind {
	case referredByChild:
		columns = c.To
		format = `violates foreign key constraint %q: key (%s)=%s is still referenced from table %s, and "triggers: skip" runs no cascade`
		table = c.Child
	case deferrableUnique:
		cause = sqltarget.UniqueViolation
		format = "violates unique constraint %q: key (%s)=%s already exists in table %s"
	}
	reason := fmt.Sprintf(format, c.Name, strings.Join(columns, ", "), values, strings.TrimPrefix(table, "ONLY "))
	rowErr := &sqltarget.RowError{Cause: cause, Reason: reason}
	if len(columns) == 1 {
		rowErr.Column = columns[0]
	}
	return rowErr
}
