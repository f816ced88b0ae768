package writer

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/target"
)

const (
	// leaseLedger names the checkpoint that stores the lease. Siblings take the lease for each step, so
	// that only one of them writes at a time.
	leaseLedger = "/turn"

	firstLeasePoll   = 4 * time.Millisecond
	longestLeasePoll = 200 * time.Millisecond
	maxTimeouts      = 4
)

// leaseTimeout is how long a subscriber waits for a lease before it takes it over. Safety does not depend
// on it: the previous owner is fenced, so its step has either committed or never will.
var leaseTimeout = 20 * time.Second

type lease struct {
	Ledger string `json:"ledger,omitzero"` // of the owner; empty when the lease is free

	// Timeouts counts consecutive takeovers. Each doubles the timeout, so that a slow step eventually finishes.
	Timeouts int `json:"timeouts,omitzero"`
}

// acquireLease waits until no sibling is in a step, and returns the function that releases the lease.
// The caller must read its state first, so that a fence makes that state stale.
func (e *Engine) acquireLease(ctx context.Context, ledger string) (release func(), err error) {
	for {
		stepNumber, timeouts, err := e.awaitLease(ctx)
		if err != nil {
			return nil, err
		}
		mine, err := json.Marshal(lease{Ledger: ledger, Timeouts: timeouts})
		if err != nil {
			return nil, err
		}
		err = e.compareAndSwap(ctx, leaseLedger, stepNumber, mine)
		if errors.Is(err, target.ErrStale) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return func() {
			releaseCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer cancel()
			_ = e.compareAndSwap(releaseCtx, leaseLedger, stepNumber+1, []byte("{}")) // if this fails, the lease times out
		}, nil
	}
}

// awaitLease waits until the lease is free, or has timed out and its owner is fenced. It returns the
// step number of the lease's checkpoint, and the next value of lease.Timeouts.
func (e *Engine) awaitLease(ctx context.Context) (stepNumber int64, timeouts int, err error) {
	seenStep, seenAt := int64(0), time.Now()
	for poll := firstLeasePoll; ; poll = min(2*poll, longestLeasePoll) {
		checkpoint, err := e.target.Checkpoint(ctx, leaseLedger)
		if err != nil || checkpoint.Step == 0 {
			return 0, 0, err
		}
		var current lease
		if json.Unmarshal(checkpoint.State, &current) != nil {
			return 0, 0, errDamaged
		}
		switch {
		case current.Ledger == "":
			return checkpoint.Step, 0, nil
		case checkpoint.Step != seenStep:
			seenStep = checkpoint.Step
			seenAt = time.Now()
		case time.Since(seenAt) > leaseTimeout<<current.Timeouts:
			return checkpoint.Step, min(current.Timeouts+1, maxTimeouts), e.fence(ctx, current.Ledger)
		}
		pause := poll/2 + rand.N(poll/2) //nolint:gosec // jitter needs no secure randomness
		if err := sleep.For(ctx, pause); err != nil {
			return 0, 0, err
		}
	}
}

// fence advances a ledger's step number without changing its state. A step in progress on that ledger
// either commits before the fence or fails with target.ErrStale.
func (e *Engine) fence(ctx context.Context, ledger string) error {
	for {
		checkpoint, err := e.target.Checkpoint(ctx, ledger)
		if err != nil || checkpoint.Step == 0 {
			return err
		}
		if err := e.compareAndSwap(ctx, ledger, checkpoint.Step, checkpoint.State); !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

// compareAndSwap replaces a checkpoint if it is still at this step number, and otherwise returns target.ErrStale.
func (e *Engine) compareAndSwap(ctx context.Context, ledger string, stepNumber int64, state []byte) error {
	tx, err := e.target.Begin(ctx, ledger, stepNumber)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	return tx.Commit(ctx, nil, state)
}
