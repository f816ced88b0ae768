package postgres

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// snapshot implements source.Snapshot inside a scan's transaction.
type snapshot struct {
	tx           pgx.Tx
	hasSavepoint bool // there is a savepoint

	// Scan sets these. Otherwise they are zero, and are read when they are needed.
	xids   xidSnapshot
	logEnd source.LogOffset
}

// rewritten is a query for a table that this transaction has read, and that was truncated, rewritten or created after
// its snapshot. Such a table looks empty to the snapshot. pg_class answers as of the snapshot, and pg_relation_filenode
// as of now. Objects below 16384 are the server's own.
const rewritten = `SELECT relation::regclass::text FROM pg_locks
	WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384
	AND pg_relation_filenode(relation) IS DISTINCT FROM (SELECT nullif(relfilenode, 0) FROM pg_class WHERE oid = relation) LIMIT 1`

// statement is a query on the user's tables.
type statement struct {
	description string // for errors
	sql         string
	inputs      *tuples       // its parameters, if any
	results     []wire.Column // what its first columns must be
	bounded     bool          // their lengths and precisions count too
}

// run yields the wire text of each row. After a failure it rolls back to a savepoint, which also releases the statement's
// locks, so that the snapshot stays usable.
func (s *snapshot) run(ctx context.Context, st statement, yield func(row [][]byte) error) error {
	var yieldErr error
	err := s.send(ctx, st, func(row [][]byte) error {
		yieldErr = yield(row)
		return yieldErr
	})
	if err == nil {
		return nil
	}
	if _, broken := errors.AsType[*source.BrokenError](err); broken {
		yieldErr = err // rows may be missing among those yielded, so the caller must not keep them
	}
	if _, undoErr := s.tx.Exec(ctx, "ROLLBACK TO reading"); undoErr != nil {
		return cmp.Or(yieldErr, undoErr)
	}
	// A migration that has locked many tables may be waiting for one that this transaction has read. Were this one to wait
	// for each in turn, the server would find a deadlock and abort the migration.
	if isLocked(err) {
		if _, setErr := s.tx.Exec(ctx, "SET LOCAL lock_timeout = '1ms'"); setErr != nil {
			return setErr
		}
	}
	if yieldErr == nil && st.inputs != nil && strings.HasPrefix(pgdb.Code(err), dataException) {
		dropped, dropErr := st.inputs.dropUnreadable(ctx, s.tx)
		if dropErr != nil {
			return dropErr
		}
		if dropped {
			return s.run(ctx, st, yield)
		}
	}
	return cmp.Or(yieldErr, classifyError(st.description, err))
}

// send makes one round trip. It does not go through pgx's cache of descriptions, which would hide a
// column's new type.
func (s *snapshot) send(ctx context.Context, st statement, yield func(row [][]byte) error) error {
	params, err := encodeArrays(s.tx.Conn().TypeMap(), st.inputs)
	if err != nil {
		return err
	}
	before := "SET LOCAL transaction_read_only = on"
	if s.hasSavepoint {
		before = "RELEASE reading"
	}
	s.hasSavepoint = true
	pipeline := s.tx.Conn().PgConn().StartPipeline(ctx)
	pipeline.SendQueryParams(before, nil, nil, nil, nil)
	pipeline.SendQueryParams("SAVEPOINT reading", nil, nil, nil, nil)
	pipeline.SendQueryParams(st.sql, params, nil, []int16{pgx.BinaryFormatCode}, nil)
	pipeline.SendQueryParams(rewritten, nil, nil, nil, nil)
	if err := receiveAll(pipeline, st, yield); err != nil {
		_ = pipeline.Close() // the first error is the cause
		return err
	}
	return pipeline.Close()
}

// receiveAll flushes the four statements that send has queued, and reads their results.
func receiveAll(pipeline *pgconn.Pipeline, st statement, yield func(row [][]byte) error) error {
	if err := pipeline.Sync(); err != nil {
		return err
	}
	for range 2 { // the statements that set up the savepoint
		if err := receive(pipeline, statement{}, nil); err != nil {
			return err
		}
	}
	readErr := receive(pipeline, st, yield)
	if pgdb.Code(readErr) != "" { // the server has skipped the rest of the pipeline
		return readErr
	}
	// A caller that stopped early keeps the rows so far, so the check for a rewritten table matters even then.
	rewriteErr := receive(pipeline, statement{}, func(row [][]byte) error {
		return source.Broken("%s was truncated or rewritten while it was being read; it is read again shortly", row[0])
	})
	return cmp.Or(rewriteErr, readErr)
}

func encodeArrays(types *pgtype.Map, inputs *tuples) (params [][]byte, err error) {
	if inputs == nil {
		return nil, nil
	}
	params = make([][]byte, len(inputs.arrays))
	for i, array := range inputs.arrays {
		params[i], err = types.Encode(pgtype.TextArrayOID, pgx.BinaryFormatCode, array, nil)
		if err != nil {
			return nil, err
		}
	}
	return params, nil
}

// receive reads the next result of a pipeline to its end.
func receive(pipeline *pgconn.Pipeline, st statement, yield func(row [][]byte) error) error {
	result, err := pipeline.GetResults()
	reader, ok := result.(*pgconn.ResultReader)
	if err != nil || !ok {
		return cmp.Or(err, errors.New("the server's answer ended early"))
	}
	readErr := yieldRows(reader, st, yield)
	_, closeErr := reader.Close()
	return cmp.Or(closeErr, readErr)
}

// yieldRows checks a result's types against the published columns, and then yields each row as wire text.
func yieldRows(reader *pgconn.ResultReader, st statement, yield func(row [][]byte) error) error {
	columns := st.results
	for i, field := range reader.FieldDescriptions() {
		if i < len(columns) && !fits(columns[i].Kind, pgdb.KindOf(field.DataTypeOID)) {
			return source.Broken("column %s is no longer of type %s; run tidings apply to publish the new shape",
				columns[i].Name, columns[i].Type)
		}
	}
	if st.bounded {
		if err := checkBounds(reader.FieldDescriptions(), columns); err != nil {
			return err
		}
	}
	for reader.NextRow() {
		row := reader.Values()
		for i, c := range columns {
			row[i] = pgdb.ToWire(c.Kind, row[i])
		}
		if err := yield(row); err != nil {
			return err
		}
	}
	return nil
}

// fits reports whether values that pgdb.KindOf classes as found can go out as the published kind.
func fits(published, found wire.Kind) bool {
	return published == found || published == wire.BigInt && found == wire.Int ||
		found == wire.Other && (published == wire.Text || published == wire.Array)
}
