package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

const featureNotSupported = "0A000"

// AttemptCycle writes all rows in one statement, at whose end the server checks even the keys that cannot be deferred.
func (x *tx) AttemptCycle(ctx context.Context, rowSets []sqltarget.RowSet) error {
	statements := []statement{{sql: "SET CONSTRAINTS ALL DEFERRED"}}
	var (
		parts  []string
		values [][]byte
	)
	for n, s := range rowSets {
		if s.Action == target.Update {
			return &sqltarget.RowError{Cause: sqltarget.ForeignKeyViolation}
		}
		for i := range s.Columns {
			if query, _ := lossCheck(s, i); query != "" {
				statements = append(statements, statement{sql: query, params: params(s)})
			}
		}
		parts = append(parts, fmt.Sprintf("tidings_part%d AS (%s)", n, cyclePart(s, givenRowsAfter(s, len(values)))))
		values = append(values, params(s)...)
	}
	statements = append(statements,
		statement{sql: "WITH " + strings.Join(parts, ", ") + " SELECT", params: values},
		statement{sql: "SET CONSTRAINTS ALL IMMEDIATE"})
	_, err := x.try(ctx, rowSets[0], statements)
	if pgdb.Code(err) != featureNotSupported {
		return err
	}
	// A table with rewrite rules cannot be written in a WITH query.
	if err := x.Exec(ctx, "ROLLBACK TO SAVEPOINT tidings_try; RELEASE SAVEPOINT tidings_try"); err != nil {
		return err
	}
	return &sqltarget.RowError{Cause: sqltarget.ForeignKeyViolation}
}

// cyclePart returns the statement for one row set. A row on a cycle is another's missing parent, so an upsert inserts.
func cyclePart(s sqltarget.RowSet, given string) string {
	if s.Action == target.Delete {
		return fmt.Sprintf("DELETE FROM %s t USING %s v WHERE %s", s.Table.Name, given, sameKey(s))
	}
	return fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s v", s.Table.Name,
		joinColumns(s.Columns, ", ", func(_ int, c *sqltarget.Column) string { return quote(c.Name) }),
		joinColumns(s.Columns, ", ", func(i int, _ *sqltarget.Column) string { return fmt.Sprintf("v.c%d", i) }), given)
}

// AttemptCycle needs no single statement on a replica, whose Attempt checks the keys at its end.
func (r *replicaSession) AttemptCycle(ctx context.Context, rowSets []sqltarget.RowSet) error {
	return r.Attempt(ctx, rowSets)
}
