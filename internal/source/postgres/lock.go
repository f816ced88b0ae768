package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/sleep"
)

const (
	beginReadTables   = beginRead + "; SET LOCAL lock_timeout = '250ms'"
	readTablesPause   = 50 * time.Millisecond
	readTablesTimeout = 5 * time.Second
)

// lockedError wraps the BrokenError of a statement that gave up waiting for a lock.
type lockedError struct{ error }

func (e lockedError) Unwrap() error { return e.error }

// readTables runs a transaction that may lock several of the user's tables. A migration that holds one of them may want
// another, and the server would end a long wait by aborting it. So the transaction soon lets go of all, and starts again.
func (s *Source) readTables(ctx context.Context, do func(pgx.Tx) error) error {
	deadline := time.Now().Add(readTablesTimeout)
	for {
		err := s.transact(ctx, beginReadTables, do)
		_, gaveUp := errors.AsType[lockedError](err)
		if !gaveUp && !isLocked(err) || time.Now().After(deadline) {
			return err
		}
		if err := sleep.For(ctx, readTablesPause); err != nil {
			return err
		}
	}
}
