package writer

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/target"
)

const (
	// turnLedger is the checkpoint that names the ledger whose step is under way, among subscribers that share tables.
	turnLedger = "/turn"

	firstTurnPoll   = 4 * time.Millisecond
	longestTurnPoll = 200 * time.Millisecond
	maxTimeouts     = 4
)

// turnTimeout is how long a turn may last while another subscriber waits. It only bounds the wait for a
// dead process: a step whose turn is taken away has either committed or never will.
var turnTimeout = 20 * time.Second

type turn struct {
	Ledger string `json:"ledger,omitzero"`

	// Timeouts counts the turns in a row that were taken away. Each doubles the timeout, so a slow step ends at last.
	Timeouts int `json:"timeouts,omitzero"`
}

// takeTurn returns once no sibling is in a step, with the function that lets the next one in. The
// caller must have read its state before, so that a fence makes that state stale.
func (e *Engine) takeTurn(ctx context.Context, ledger string) (release func(), err error) {
	for {
		step, timeouts, err := e.awaitTurn(ctx)
		if err != nil {
			return nil, err
		}
		mine, err := json.Marshal(turn{Ledger: ledger, Timeouts: timeouts})
		if err != nil {
			return nil, err
		}
		err = e.swap(ctx, turnLedger, step, mine)
		if errors.Is(err, target.ErrStale) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return func() {
			ending, stop := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer stop()
			_ = e.swap(ending, turnLedger, step+1, []byte("{}")) // a turn that is not given back times out
		}, nil
	}
}

// awaitTurn returns the step at which the turn is free, or held by a ledger that has been fenced.
func (e *Engine) awaitTurn(ctx context.Context) (step int64, timeouts int, err error) {
	seenStep, seenAt := int64(0), time.Now()
	for poll := firstTurnPoll; ; poll = min(2*poll, longestTurnPoll) {
		checkpoint, err := e.target.Checkpoint(ctx, turnLedger)
		if err != nil || checkpoint.Step == 0 {
			return 0, 0, err
		}
		var held turn
		if json.Unmarshal(checkpoint.State, &held) != nil {
			return 0, 0, errDamaged
		}
		switch {
		case held.Ledger == "":
			return checkpoint.Step, 0, nil
		case checkpoint.Step != seenStep:
			seenStep, seenAt = checkpoint.Step, time.Now()
		case time.Since(seenAt) > turnTimeout<<held.Timeouts:
			return checkpoint.Step, min(held.Timeouts+1, maxTimeouts), e.fence(ctx, held.Ledger)
		}
		select {
		case <-time.After(poll/2 + rand.N(poll/2)): //nolint:gosec // only spreads the waiters
		case <-ctx.Done():
			return 0, 0, ctx.Err()
		}
	}
}

// fence moves a ledger to its next step unchanged. A step that is under way there commits first or not at all.
func (e *Engine) fence(ctx context.Context, ledger string) error {
	for {
		checkpoint, err := e.target.Checkpoint(ctx, ledger)
		if err != nil || checkpoint.Step == 0 {
			return err
		}
		if err := e.swap(ctx, ledger, checkpoint.Step, checkpoint.State); !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

// swap replaces a checkpoint that is still at this step.
func (e *Engine) swap(ctx context.Context, ledger string, step int64, state []byte) error {
	tx, err := e.target.Begin(ctx, ledger, step)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	return tx.Commit(ctx, nil, state)
}
