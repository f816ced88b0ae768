package postgres

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// The SQLSTATEs that are told apart.
const (
	restrictViolation   = "23001"
	notNullViolation    = "23502"
	foreignKeyViolation = "23503"
	uniqueViolation     = "23505"
	exclusionViolation  = "23P01"
	sequenceExhausted   = "2200H"
	undefinedSchema     = "3F000"
	syntaxError         = "42601"
	undefinedTable      = "42P01"
	checkOption         = "44000"
	limitExceeded       = "54000"
	nestedTooDeeply     = "54001"
)

// statement is part of an attempt. If it fails, its column and reason, where set, go into the row's error.
type statement struct {
	sql            string
	params         [][]byte
	column, reason string
}

func (x *tx) Tables(ctx context.Context, names []string) ([]*sqltarget.Table, error) {
	return x.target.describeAll(ctx, x.conn, names)
}

func (x *tx) Exec(ctx context.Context, sql string) error {
	return x.conn.Conn().PgConn().Exec(ctx, sql).Close()
}

// Attempt takes one round trip. Constraints that can wait do so until its end, which lets rows of
// several tables refer to each other.
func (x *tx) Attempt(ctx context.Context, rowSets []sqltarget.RowSet) error {
	if slices.ContainsFunc(rowSets, func(s sqltarget.RowSet) bool { return s.New }) {
		return x.attemptWithCopy(ctx, rowSets)
	}
	statements := append([]statement{{sql: "SET CONSTRAINTS ALL DEFERRED"}}, writeStatements(rowSets)...)
	_, err := x.try(ctx, rowSets[0], append(statements, statement{sql: "SET CONSTRAINTS ALL IMMEDIATE"}))
	return err
}

// writeStatements returns the statements that check and write the row sets.
func writeStatements(rowSets []sqltarget.RowSet) (statements []statement) {
	for _, s := range splitRowSets(rowSets) {
		values := params(s)
		for i, c := range s.Columns {
			// A failed cast names no column, so for a single row each value that the server parses is cast separately.
			if len(rowSets) == 1 && len(s.Rows) == 1 && s.Rows[0][i].Valid && parsedByServer(c) {
				statements = append(statements, statement{
					sql:    "SELECT " + cast("$1::text", c) + " IS NULL",
					params: [][]byte{[]byte(s.Rows[0][i].Text)},
					column: c.Name,
				})
			}
			if query, reason := lossCheck(s, i); query != "" {
				statements = append(statements, statement{sql: query, params: values, column: c.Name, reason: reason})
			}
		}
		statements = append(statements, statement{sql: writeStatement(s), params: values})
	}
	return statements
}

func batchOf(statements []statement) *pgconn.Batch {
	var batch pgconn.Batch
	for _, st := range statements {
		batch.ExecParams(st.sql, st.params, nil, pgdb.AllBinary, nil)
	}
	return &batch
}

// splitRowSets splits long row sets. Foreign keys are checked at the end of each statement, so a set stays whole
// if its rows may refer to each other, or may exchange a unique value that other rows refer to.
func splitRowSets(rowSets []sqltarget.RowSet) (parts []sqltarget.RowSet) {
	for _, s := range rowSets {
		size := pgdb.StatementRows
		if s.Table.RefersTo(s.Table) || slices.ContainsFunc(s.Columns[s.KeyLen:], func(c *sqltarget.Column) bool { return c.Referenced }) {
			size = max(size, len(s.Rows))
		}
		for rows := range slices.Chunk(s.Rows, size) {
			parts = append(parts, sqltarget.RowSet{Shape: s.Shape, Rows: rows})
		}
	}
	return parts
}

// parsedByServer reports whether Convert leaves it to the server to read the column's values.
func parsedByServer(c *sqltarget.Column) bool {
	if c.Kind == wire.Text {
		return c.Type != "text" && c.Chars == 0
	}
	return !slices.Contains([]wire.Kind{wire.Bool, wire.Int, wire.BigInt, wire.Float, wire.Bytes, wire.UUID}, c.Kind)
}

func (x *tx) Match(ctx context.Context, s sqltarget.RowSet) ([]target.Comparison, error) {
	results, err := x.try(ctx, s, []statement{{sql: compareQuery(s), params: params(s)}})
	if err != nil {
		return nil, err
	}
	found := make([]target.Comparison, len(s.Rows))
	for _, row := range results[0].Rows {
		n, _ := strconv.Atoi(string(row[0]))
		c := &found[n-1]
		c.Key = keyOf(s.Columns[:s.KeyLen], row[2:])
		for position := range strings.FieldsSeq(string(row[1])) {
			i, _ := strconv.Atoi(position)
			c.Differs = append(c.Differs, s.Columns[i].Name)
		}
	}
	return found, nil
}

// try runs the statements under a savepoint. The row set serves only to name the column of a rejected row.
func (x *tx) try(ctx context.Context, s sqltarget.RowSet, statements []statement) ([]*pgconn.Result, error) {
	batch := batchOf(slices.Concat([]statement{{sql: "SAVEPOINT tidings_try"}}, statements))
	batch.ExecParams("RELEASE SAVEPOINT tidings_try", nil, nil, nil, nil)
	results, err := x.conn.Conn().PgConn().ExecBatch(ctx, batch).ReadAll()
	if err == nil {
		return results[1:], nil
	}
	rowErr := rowErrorOf(err, s)
	if rowErr == nil {
		return nil, err
	}
	results = slices.DeleteFunc(results, func(r *pgconn.Result) bool { return r.Err != nil })
	if i := len(results) - 1; i >= 0 && i < len(statements) && statements[i].column != "" {
		rowErr.Column = statements[i].column
		if statements[i].reason != "" {
			rowErr.Reason = statements[i].reason
		}
	}
	if err := x.Exec(ctx, "ROLLBACK TO SAVEPOINT tidings_try; RELEASE SAVEPOINT tidings_try"); err != nil {
		return nil, err
	}
	return nil, rowErr
}

// rowErrorOf classifies an error. It returns nil if no row caused it.
func rowErrorOf(err error, s sqltarget.RowSet) *sqltarget.RowError {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return nil
	}
	rowErr := &sqltarget.RowError{Column: e.ColumnName, Reason: e.Message}
	if rowErr.Column == "" {
		rowErr.Column = s.Table.Constraints[e.ConstraintName]
	}
	switch e.Code {
	case uniqueViolation, exclusionViolation:
		rowErr.Cause = sqltarget.UniqueViolation
		rowErr.Reason = e.Message + ": " + e.Detail
	case foreignKeyViolation, restrictViolation:
		rowErr.Cause = sqltarget.ForeignKeyViolation
		rowErr.Reason = e.Message + ": " + e.Detail
	case notNullViolation:
		if s.Action == target.Upsert && s.Index(e.ColumnName) < 0 {
			rowErr.Cause = sqltarget.MissingColumn
		}
	case checkOption, limitExceeded, nestedTooDeeply:
	case syntaxError:
		// Some types, such as tsquery, report a bad value this way. A syntax error in the statement itself has a position.
		if e.Position != 0 || e.InternalPosition != 0 {
			return nil
		}
	default:
		class := e.Code[:2]
		// A trigger may reject a row with a code of its own, but the codes of outages and deadlocks keep their meaning.
		raised := class == "P0" || e.Routine == "exec_stmt_raise" && !slices.Contains([]string{"08", "40", "53", "55", "57", "58"}, class)
		if !raised && class != "22" && class != "23" || e.Code == sequenceExhausted {
			return nil
		}
	}
	return rowErr
}
