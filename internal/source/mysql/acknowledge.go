package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"

	driver "github.com/go-sql-driver/mysql"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// acknowledgeChunkSize is the number of rows that one transaction keeps locked.
const acknowledgeChunkSize = 300

// Acknowledge implements source.Source. It updates only rows that it has locked without waiting, so it cannot deadlock.
func (s *Source) Acknowledge(ctx context.Context, e source.Entity, receipts []source.Receipt) (skipped []source.Receipt, err error) {
	if len(receipts) == 0 {
		return nil, nil
	}
	t, err := s.table(ctx, s.db, e.Table)
	if err != nil {
		return nil, err
	}
	columns, err := t.pick("rversion", append(slices.Clone(e.Schema.Key), e.RVersion))
	if err != nil {
		return nil, err
	}
	for done := 0; done < len(receipts); done += acknowledgeChunkSize {
		var versions []wire.Key // each is a key, with its rversion as an extra part
		for _, r := range receipts[done:min(done+acknowledgeChunkSize, len(receipts))] {
			if len(r.Key) == len(e.Schema.Key) && r.RVersion%2 == 0 {
				versions = append(versions, append(slices.Clone(r.Key), strconv.FormatInt(r.RVersion, 10)))
			}
		}
		err := s.write(ctx, func(tx *sql.Tx) (err error) {
			versions, err = t.acknowledge(ctx, tx, e, columns, versions)
			return err
		})
		if serverErr, ok := errors.AsType[*driver.MySQLError](err); ok {
			if serverErr.Number == errLockWait || serverErr.Number == errDeadlock {
				return append(skipped, receipts[done:]...), nil
			}
			err = errors.New(describeServerError(serverErr))
		}
		if err != nil {
			return nil, err
		}
		for _, v := range versions {
			rversion, _ := strconv.ParseInt(v[len(v)-1], 10, 64) // it equals a receipt's
			skipped = append(skipped, source.Receipt{Key: v[:len(v)-1], RVersion: rversion})
		}
	}
	return skipped, nil
}

// acknowledge turns rversion odd in the rows that it can lock at once, and returns the versions of the others.
// columns are the key columns followed by the rversion column.
func (t *table) acknowledge(
	ctx context.Context, tx *sql.Tx, e source.Entity, columns []mysqldb.Column, versions []wire.Key,
) ([]wire.Key, error) {
	// Rows are selected by key and filtered by rversion here, since a list of keys is much quicker to match than pairs.
	key := columns[:len(columns)-1]
	unique := e.Query == "" && len(e.Key) == 0
	published := make(map[string]bool, len(versions))
	for _, v := range versions {
		published[v.String()] = true
	}
	find := func(lock string) (found []wire.Key, err error) {
		for _, condition := range keyConditions(key, versions) {
			rows, err := selectKeys(ctx, tx, columns, fmt.Sprintf("FROM %s WHERE %s %s", t, condition, lock))
			if err != nil {
				return nil, err
			}
			found = append(found, slices.DeleteFunc(rows, func(v wire.Key) bool { return !published[v.String()] })...)
		}
		return found, nil
	}
	owned, err := find("FOR UPDATE SKIP LOCKED")
	if err != nil {
		return nil, err
	}
	// The table's own trigger, or a second row with the same key, may still meet a lock. MariaDB then
	// gives up at once, and MySQL after its shortest wait, a second.
	if _, err := tx.ExecContext(ctx, "SET innodb_lock_wait_timeout = 0"); err != nil {
		return nil, err
	}
	defer func() { _, _ = tx.ExecContext(ctx, "SET innodb_lock_wait_timeout = 50") }()
	by := columns
	if unique {
		by = key
	}
	for _, condition := range keyConditions(by, owned) {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("UPDATE %s SET %s WHERE %s", t, t.acknowledgeAssignments(e), condition)); err != nil {
			return nil, err
		}
	}
	if unique && len(owned) == len(versions) {
		return nil, nil
	}
	return find("")
}

// acknowledgeAssignments returns the SET list that turns rversion odd. It also assigns each ON UPDATE CURRENT_TIMESTAMP column to
// itself, which stops the server from updating it.
func (t *table) acknowledgeAssignments(e source.Entity) string {
	assignments := fmt.Sprintf("%[1]s = %[1]s + 1", mysqldb.Quote(e.RVersion))
	for _, c := range t.columns {
		if c.AutoUpdated {
			assignments += fmt.Sprintf(", %[1]s = %[1]s", quoted(c))
		}
	}
	return assignments
}
