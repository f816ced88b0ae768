package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// acknowledgeChunkSize bounds the rows that one transaction locks, and so how long the application waits.
const acknowledgeChunkSize = 500

// Acknowledge implements source.Source. The lock timeout covers a locked table, and locks that the table's own triggers
// wait for. It is far below deadlock_timeout, so that a conflict fails this transaction and not the application's.
func (s *Source) Acknowledge(ctx context.Context, e source.Entity, receipts []source.Receipt) (skipped []source.Receipt, err error) {
	begin := beginWrite + "; SET LOCAL lock_timeout = '20ms'; SET LOCAL tidings.acknowledging = " + pgdb.Literal(e.RVersion)
	if s.options.Capture == config.CaptureLog {
		begin += "; " + emitMessage(acknowledgePrefix, e.RVersion)
	}
	for step := range slices.Chunk(receipts, acknowledgeChunkSize) {
		var locked []source.Receipt
		err := s.transact(ctx, begin, func(tx pgx.Tx) (err error) {
			locked, err = acknowledge(ctx, tx, e, step)
			return err
		})
		if isLocked(err) {
			locked = step
		} else if err != nil {
			return nil, s.wrapError(classifyError("turning rversion odd", err))
		}
		skipped = append(skipped, locked...)
	}
	return skipped, nil
}

// acknowledge turns rversion odd in the rows that it can lock at once, and returns the receipts of the others.
func acknowledge(ctx context.Context, tx pgx.Tx, e source.Entity, receipts []source.Receipt) (locked []source.Receipt, err error) {
	columns := append(keyColumns(e), wire.Column{Name: e.RVersion, Kind: wire.BigInt, Type: "bigint"})
	inputs := newTuples(append(slices.Clone(columns), wire.Column{Name: "tidings_place", Type: "int"}))
	for i, r := range receipts {
		inputs.addKey(slices.Concat(r.Key, wire.Key{strconv.FormatInt(r.RVersion, 10), strconv.Itoa(i)}))
	}
	sameRow := "(" + qualified("r", columns) + ") = (" + qualified("k", columns) + ")"
	places, err := queryAll[struct{ Place int }](ctx, tx, fmt.Sprintf(`
		WITH tidings_due AS (SELECT k.* FROM %[1]s WHERE EXISTS (SELECT FROM %[2]s r WHERE %[3]s)),
		tidings_owned AS (SELECT k.* FROM tidings_due k JOIN %[2]s r ON %[3]s FOR NO KEY UPDATE OF r SKIP LOCKED),
		tidings_done AS (UPDATE %[2]s r SET %[4]s = r.%[4]s | 1 FROM tidings_owned k WHERE %[3]s)
		SELECT tidings_place FROM tidings_due EXCEPT SELECT tidings_place FROM tidings_owned ORDER BY 1`,
		inputs.from("k"), tableName(e.Table), sameRow, identifier(e.RVersion)), inputs.args()...)
	for _, p := range places {
		locked = append(locked, receipts[p.Place])
	}
	return locked, err
}
