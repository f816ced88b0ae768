package writer

import (
	"context"
	"time"
)

func SetLeaseTimeout(d time.Duration) (restore func()) {
	before := leaseTimeout
	leaseTimeout = d
	return func() { leaseTimeout = before }
}

// AcquireLease takes the lease and never releases it.
func (e *Engine) AcquireLease(ctx context.Context, s State) error {
	_, err := e.acquireLease(ctx, s.ledger)
	return err
}

// SetBulkRecords sets the size from which a delivery makes a bulk step.
func (e *Engine) SetBulkRecords(n int) { e.bulkRecords = n }
