package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

const (
	receiptBook  = "receipts"
	savePatience = 3 * time.Second
	signOfLife   = 3 * time.Second
)

// turn is the right to call the service, which one process has at a time. It is a short transaction
// on an account of its own, so what it saves outlives a step that fails.
type turn struct {
	service *service
	ledger  target.Tx
	pace    pace
	notes   []target.Note
}

// pace says when the service may be called again. All processes share it.
type pace struct {
	Next     time.Time   `json:"next"`
	Failures int         `json:"failures,omitzero"` // in a row
	Reason   string      `json:"reason,omitzero"`   // of the last of them
	URL      string      `json:"url,omitzero"`      // a digest of the one that failed; empty without failures
	Rate     config.Rate `json:"rate,omitzero"`
}

// paceOf reads a saved pace. Another rate starts afresh, and so does another URL than the one that failed.
func (s *service) paceOf(state []byte) pace {
	var p pace
	if json.Unmarshal(state, &p) != nil || p.Rate != s.Rate || p.Failures > 0 && p.URL != s.digest() {
		return pace{Rate: s.Rate}
	}
	return p
}

// receipt remembers what became of the latest messages about one row of one record.
type receipt struct {
	Load     int               `json:"load"`
	Version  int64             `json:"version"`
	Outcomes map[string]string `json:"outcomes"` // by id: why it was refused, or "" once delivered
}

func (x *tx) takeTurn(ctx context.Context) (*turn, error) {
	account := x.account(x.subscriber) + "/" + receiptBook
	for {
		checkpoint, err := x.ledger.Checkpoint(ctx, account)
		if err != nil {
			return nil, err
		}
		t := &turn{service: x.service, pace: x.service.paceOf(checkpoint.State)}
		if t.ledger, err = x.ledger.Begin(ctx, account, checkpoint.Step); !errors.Is(err, target.ErrStale) {
			return t, err
		}
	}
}

func (t *turn) receipts(ctx context.Context, messages []*message) (map[string]*receipt, error) {
	rows := make([]string, len(messages))
	for i, m := range messages {
		rows[i] = m.row
	}
	values, err := t.ledger.Notes(ctx, receiptBook, rows)
	receipts := make(map[string]*receipt, len(rows))
	for i, value := range values {
		if receipts[rows[i]] = new(receipt); value != nil && json.Unmarshal(value, receipts[rows[i]]) != nil {
			*receipts[rows[i]] = receipt{} // the message goes again, under the same id
		}
	}
	return receipts, err
}

// during keeps the turn while a request runs, since the ledger takes an idle transaction for a dead
// process's. A turn that is lost all the same fails at its end.
func (t *turn) during(ctx context.Context, request func() error) error {
	done := make(chan error, 1)
	go func() { done <- request() }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(signOfLife):
			_, _ = t.ledger.Notes(ctx, receiptBook, []string{""})
		}
	}
}

// record puts a message's outcome on its row's receipt.
func (t *turn) record(r *receipt, m *message) error {
	if r.Outcomes == nil || r.compare(m) < 0 {
		*r = receipt{Load: m.cause.Load, Version: m.cause.Version, Outcomes: map[string]string{}}
	}
	r.Outcomes[m.id] = m.refusal
	value, err := json.Marshal(r)
	t.notes = append(t.notes, target.Note{Book: receiptBook, Key: m.row, Value: value})
	return err
}

// end saves the turn even when the context has ended, or what was delivered would be sent again.
func (t *turn) end(ctx context.Context) error {
	t.pace.URL = ""
	if t.pace.Failures > 0 {
		t.pace.URL = t.service.digest()
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), savePatience)
	defer stop()
	state, err := json.Marshal(t.pace, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = t.ledger.Commit(ctx, t.notes, state)
	}
	if err != nil {
		return fmt.Errorf("noting what the webhook has received: %w", err)
	}
	return nil
}

// discardReceipts follows a commit, which must not fail for it: a receipt that stays takes room only
// until its row is written again.
func (x *tx) discardReceipts(ctx context.Context) {
	if len(x.spent) == 0 {
		return
	}
	t, err := x.takeTurn(ctx)
	if err == nil {
		defer t.ledger.Rollback(ctx)
		for _, row := range x.spent {
			t.notes = append(t.notes, target.Note{Book: receiptBook, Key: row})
		}
		err = t.end(ctx)
	}
	if err != nil {
		slog.DebugContext(ctx, "a webhook's receipts stay in the store", "subscriber", x.subscriber, "error", err)
	}
}
