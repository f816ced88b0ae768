// Package webhook delivers each row to a service in one POST, signed as Standard Webhooks specifies.
// A service cannot keep a ledger, so another target does.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

var errWriteOnly = fmt.Errorf("a webhook cannot be read back, so there is nothing to verify (%w); "+
	"tidings status and tidings parked list tell what is not delivered", errors.ErrUnsupported)

// Target is one URL of a service.
type Target struct {
	service *service
	ledger  target.Target
	site    string
}

var _ target.Target = (*Target)(nil)

// New does not connect yet. The ledger, which must be Atomic, may serve several sites. It is closed
// with the target, or at once if New fails.
func New(def config.Subscriber, site string, ledger target.Target) (*Target, error) {
	s, err := newService(def)
	if err != nil {
		ledger.Close()
		return nil, err
	}
	return &Target{service: s, ledger: ledger, site: site}, nil
}

// ledgerName is a subscriber's name in the ledger. No other kind of target has a slash in one.
func (t *Target) ledgerName(subscriber string) string {
	return "webhook/" + url.PathEscape(t.site) + "/" + subscriber
}

// Close ends the connections.
func (t *Target) Close() {
	t.service.client.CloseIdleConnections()
	t.ledger.Close()
}

// Atomic is false, as a request cannot be taken back.
func (t *Target) Atomic() bool { return false }

// Describe returns only the name, which starts the type of a message.
func (t *Target) Describe(_ context.Context, table string) (target.Table, error) {
	return target.Table{Name: table, JSON: true}, nil
}

// Plan returns what the ledger lacks. It does not call the service, for which any request is a message.
func (t *Target) Plan(ctx context.Context, _ []target.Table) ([]string, error) {
	return t.ledger.Plan(ctx, nil)
}

// Install makes the ledger.
func (t *Target) Install(ctx context.Context, _ []target.Table) error {
	return t.ledger.Install(ctx, nil)
}

// Checkpoint reads the ledger.
func (t *Target) Checkpoint(ctx context.Context, subscriber string) (target.Checkpoint, error) {
	return t.ledger.Checkpoint(ctx, t.ledgerName(subscriber))
}

// LedgerEntries reads the ledger.
func (t *Target) LedgerEntries(ctx context.Context, subscriber, namespace, from string, limit int) ([]target.LedgerEntry, string, error) {
	return t.ledger.LedgerEntries(ctx, t.ledgerName(subscriber), namespace, from, limit)
}

// Keys fails with errors.ErrUnsupported.
func (t *Target) Keys(context.Context, target.Table, string, int) ([]wire.Key, string, error) {
	return nil, "", errWriteOnly
}

// tx keeps no ledger transaction open between calls, since a step may take hours.
type tx struct {
	*Target
	subscriber       string
	step             int64
	obsoleteReceipts []string // the keys of the receipts to delete after the commit
}

// Begin is stale if the step has been committed.
func (t *Target) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	x := &tx{Target: t, subscriber: subscriber, step: step}
	if err := x.checkStep(ctx); err != nil {
		return nil, err
	}
	return x, nil
}

func (x *tx) checkStep(ctx context.Context) error {
	checkpoint, err := x.Checkpoint(ctx, x.subscriber)
	if err != nil {
		return err
	}
	if checkpoint.Step != x.step {
		return target.ErrStale
	}
	return nil
}

func (x *tx) LedgerEntries(ctx context.Context, namespace string, keys []string) ([][]byte, error) {
	ledger, err := x.ledger.Begin(ctx, x.ledgerName(x.subscriber), x.step)
	if err != nil {
		return nil, err
	}
	defer ledger.Rollback(ctx)
	return ledger.LedgerEntries(ctx, namespace, keys)
}

func (x *tx) Compare(context.Context, target.Write) ([]target.Comparison, error) {
	return nil, errWriteOnly
}

func (x *tx) Commit(ctx context.Context, entries []target.LedgerEntry, state []byte) error {
	ledger, err := x.ledger.Begin(ctx, x.ledgerName(x.subscriber), x.step)
	if err != nil {
		return err
	}
	defer ledger.Rollback(ctx)
	if err := ledger.Commit(ctx, entries, state); err != nil {
		return err
	}
	x.discardReceipts(ctx)
	return nil
}

func (x *tx) Rollback(context.Context) {}
