package writer

import (
	"context"
	"time"
)

func SetTurnTimeout(d time.Duration) (restore func()) {
	before := turnTimeout
	turnTimeout = d
	return func() { turnTimeout = before }
}

// TakeTurn never gives it back.
func (e *Engine) TakeTurn(ctx context.Context, s State) error {
	_, err := e.takeTurn(ctx, s.ledger)
	return err
}
