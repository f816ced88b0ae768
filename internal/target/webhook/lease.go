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
	receiptNamespace  = "receipts"
	saveTimeout       = 3 * time.Second
	keepAliveInterval = 3 * time.Second
)

// lease is the right to call the service, which one process has at a time. It is a short ledger transaction
// under a subscriber name of its own, so what it saves outlives a step that fails.
type lease struct {
	service *service
	ledger  target.Tx
	pace    pace
	entries []target.LedgerEntry
}

// pace says when the service may be called again. All processes share it.
type pace struct {
	Next     time.Time   `json:"next"`
	Failures int         `json:"failures,omitzero"` // in a row
	Reason   string      `json:"reason,omitzero"`   // of the last of them
	URL      string      `json:"url,omitzero"`      // a digest of the one that failed; empty without failures
	Rate     config.Rate `json:"rate,omitzero"`
}

// paceOf reads a saved pace. It starts afresh if the rate has changed, or if the URL is no longer the one that failed.
func (s *service) paceOf(state []byte) pace {
	var p pace
	err := json.Unmarshal(state, &p)
	if err != nil || p.Rate != s.Rate || p.Failures > 0 && p.URL != s.digest() {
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

func (x *tx) acquireLease(ctx context.Context) (*lease, error) {
	ledgerName := x.ledgerName(x.subscriber) + "/" + receiptNamespace
	for {
		checkpoint, err := x.ledger.Checkpoint(ctx, ledgerName)
		if err != nil {
			return nil, err
		}
		ledger, err := x.ledger.Begin(ctx, ledgerName, checkpoint.Step)
		if errors.Is(err, target.ErrStale) {
			continue // another process had the lease meanwhile
		}
		if err != nil {
			return nil, err
		}
		return &lease{service: x.service, ledger: ledger, pace: x.service.paceOf(checkpoint.State)}, nil
	}
}

func (l *lease) receipts(ctx context.Context, messages []*message) (map[string]*receipt, error) {
	rows := make([]string, len(messages))
	for i, m := range messages {
		rows[i] = m.row
	}
	values, err := l.ledger.LedgerEntries(ctx, receiptNamespace, rows)
	if err != nil {
		return nil, err
	}
	receipts := make(map[string]*receipt, len(rows))
	for i, value := range values {
		receipts[rows[i]] = parseReceipt(value)
	}
	return receipts, nil
}

// parseReceipt returns an empty receipt for one that is absent or unreadable. The message is then sent again, under the same id.
func parseReceipt(value []byte) *receipt {
	var r receipt
	if value == nil {
		return &r
	}
	if err := json.Unmarshal(value, &r); err != nil {
		return &receipt{}
	}
	return &r
}

// keepAliveDuring keeps the lease alive while a request runs, since the ledger's database ends an idle transaction.
// If the lease is lost all the same, its commit fails.
func (l *lease) keepAliveDuring(ctx context.Context, request func() error) error {
	done := make(chan error, 1)
	go func() { done <- request() }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(keepAliveInterval):
			_, _ = l.ledger.LedgerEntries(ctx, receiptNamespace, []string{""})
		}
	}
}

// record puts a message's outcome on its row's receipt.
func (l *lease) record(r *receipt, m *message) error {
	if r.Outcomes == nil || r.compare(m) < 0 {
		*r = receipt{Load: m.cause.Load, Version: m.cause.Version, Outcomes: map[string]string{}}
	}
	r.Outcomes[m.id] = m.refusal
	value, err := json.Marshal(r)
	l.entries = append(l.entries, target.LedgerEntry{Namespace: receiptNamespace, Key: m.row, Value: value})
	return err
}

// end commits the lease even when the context has ended, or what was delivered would be sent again.
func (l *lease) end(ctx context.Context) error {
	l.pace.URL = ""
	if l.pace.Failures > 0 {
		l.pace.URL = l.service.digest()
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer stop()
	state, err := json.Marshal(l.pace, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encoding the webhook's pace: %w", err)
	}
	if err := l.ledger.Commit(ctx, l.entries, state); err != nil {
		return fmt.Errorf("noting what the webhook has received: %w", err)
	}
	return nil
}

// discardReceipts follows a commit, which must not fail for it: a receipt that stays takes room only
// until its row is written again.
func (x *tx) discardReceipts(ctx context.Context) {
	if len(x.obsoleteReceipts) == 0 {
		return
	}
	if err := x.deleteReceipts(ctx); err != nil {
		slog.DebugContext(ctx, "a webhook's receipts stay in the store", "subscriber", x.subscriber, "error", err)
	}
}

func (x *tx) deleteReceipts(ctx context.Context) error {
	l, err := x.acquireLease(ctx)
	if err != nil {
		return err
	}
	defer l.ledger.Rollback(ctx)
	for _, row := range x.obsoleteReceipts {
		l.entries = append(l.entries, target.LedgerEntry{Namespace: receiptNamespace, Key: row})
	}
	return l.end(ctx)
}
