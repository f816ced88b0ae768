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

// acknowledgeStep is the number of rows that one transaction keeps locked.
const acknowledgeStep = 300

// Acknowledge updates only rows that it has locked without waiting, so it is part of no deadlock.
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
	for done := 0; done < len(receipts); done += acknowledgeStep {
		var versions []wire.Key // a key with its rversion as one more part
		for _, r := range receipts[done:min(done+acknowledgeStep, len(receipts))] {
			if len(r.Key) == len(e.Schema.Key) && r.RVersion%2 == 0 {
				versions = append(versions, append(slices.Clone(r.Key), strconv.FormatInt(r.RVersion, 10)))
			}
		}
		err := s.write(ctx, func(tx *sql.Tx) (err error) {
			versions, err = t.acknowledge(ctx, tx, e, columns, versions)
			return err
		})
		if refusal, ok := errors.AsType[*driver.MySQLError](err); ok {
			if refusal.Number == errLockWait || refusal.Number == errDeadlock {
				return append(skipped, receipts[done:]...), nil
			}
			err = errors.New(describeRefusal(refusal))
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

// acknowledge returns the versions that are still there, because their rows were locked.
func (t *table) acknowledge(ctx context.Context, tx *sql.Tx, e source.Entity, columns []mysqldb.Column, versions []wire.Key) ([]wire.Key, error) {
	// A list of keys is much quicker to match than pairs of key and rversion.
	key, unique := columns[:len(columns)-1], e.Query == "" && len(e.Key) == 0
	published := make(map[string]bool, len(versions))
	for _, v := range versions {
		published[v.String()] = true
	}
	find := func(lock string) (found []wire.Key, err error) {
		for _, condition := range matching(key, versions) {
			rows, err := selectKeys(ctx, tx, columns, fmt.Sprintf("FROM %s WHERE %s %s", t, condition, lock))
			if err != nil {
				return nil, err
			}
			found = append(found, slices.DeleteFunc(rows, func(v wire.Key) bool { return !published[v.String()] })...)
		}
		return found, nil
	}
	held, err := find("FOR UPDATE SKIP LOCKED")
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
	for _, condition := range matching(by, held) {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("UPDATE %s SET %s WHERE %s", t, t.acknowledging(e), condition)); err != nil {
			return nil, err
		}
	}
	if unique && len(held) == len(versions) {
		return nil, nil
	}
	return find("")
}

// acknowledging also assigns each ON UPDATE CURRENT_TIMESTAMP column to itself, which keeps it still.
func (t *table) acknowledging(e source.Entity) string {
	assignments := fmt.Sprintf("%[1]s = %[1]s + 1", mysqldb.Quote(e.RVersion))
	for _, c := range t.columns {
		if c.Stamped {
			assignments += fmt.Sprintf(", %[1]s = %[1]s", quoted(c))
		}
	}
	return assignments
}
