package writer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// ErrPromoted says that a subscriber has ended, and its target belongs to the application.
var ErrPromoted = errors.New("the subscriber has been promoted, and writes no more; if tidings promote was interrupted, run it again")

const purgePage = 5000

func (s State) promoted() bool { return s.Owner != nil && s.Owner.Promoted }

// Promoter returns the target's ability to be promoted, and whether it has one.
func (e *Engine) Promoter() (target.Promoter, bool) {
	p, ok := e.target.(target.Promoter)
	return p, ok
}

// WasPromoted reports whether the target says that the subscriber was promoted. The store cannot say so once it has
// been removed, or restored from before the promotion.
func (e *Engine) WasPromoted(ctx context.Context) (bool, error) {
	// State would need the store. An error, such as that of a target without a ledger, is left to the caller's next step.
	ledgers, _, _ := e.ledgersWithName(ctx)
	isLive := func(s State) bool { return e.ownsLedger(s) && !s.promoted() }
	isMark := func(s State) bool { return s.promoted() && s.Owner.overlaps(e.asLedgerOwner()) }
	if slices.ContainsFunc(ledgers, isLive) {
		return false, nil
	}
	if slices.ContainsFunc(ledgers, isMark) {
		return true, nil
	}
	p, ok := e.Promoter()
	if !ok {
		return false, nil
	}
	return p.WasPromoted(ctx, e.Def.Name)
}

func (e *Engine) refusePromoted(ctx context.Context) error {
	promoted, err := e.WasPromoted(ctx)
	if err != nil || !promoted {
		return err
	}
	return target.UnfitError("this target was promoted from subscriber " + e.Def.Name + ", and a load would overwrite the " +
		"application's writes; take the subscriber out of the file, or rename it to load the target afresh " +
		"(if tidings promote was interrupted, run it again)")
}

// Mapping is what one rule writes.
type Mapping struct {
	Rule   config.Rule
	Table  string            // as the target describes it
	Copied map[string]string // the target's column for each of the entity's that is copied unchanged
}

// Mappings compiles the rules against a hub's entities and the target. It changes nothing.
func (e *Engine) Mappings(ctx context.Context, hub wire.Hub) ([]Mapping, error) {
	p, tables, err := e.compile(ctx, hub)
	if err != nil {
		return nil, err
	}
	if tables.missing {
		return nil, errors.New("the target lacks some of its tables; run tidings apply")
	}
	var mappings []Mapping
	for _, schema := range hub.Schemas {
		known, ok := p.schemas.Load(schema.ID)
		if !ok {
			continue
		}
		for _, r := range known.(*schemaRules).rules {
			mappings = append(mappings, Mapping{Rule: r.Def, Table: r.Table.Name, Copied: r.Copied(schema)})
		}
	}
	return mappings, nil
}

// ChangedSince reports whether the hub has anything for the subscriber after an earlier state.
func (e *Engine) ChangedSince(ctx context.Context, earlier State) (bool, error) {
	page, err := client.Fetch(ctx, e.Feed, wire.Query{View: e.Reads(), Cursor: earlier.Cursor})
	if err != nil {
		return false, err
	}
	return len(page.Messages) > 0, nil
}

// End marks the ledger as promoted, unless it has moved on from a state. No step commits afterwards, in any process.
func (e *Engine) End(ctx context.Context, from State) error {
	from.Owner = e.asLedgerOwner()
	from.Owner.Promoted = true
	state, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return e.compareAndSwap(ctx, from.ledger, from.Step, state)
}

// RemoveLedger removes an ended subscriber's bookkeeping, and may be repeated. With the target's last subscriber,
// the ledger's tables go, and only the names stay. Otherwise the checkpoint stays, as the mark of the promotion.
func (e *Engine) RemoveLedger(ctx context.Context) error {
	var dropErr error
	if p, ok := e.Promoter(); ok {
		var gone bool
		gone, dropErr = p.DropLedger(ctx, ledgerInUse)
		if gone {
			return nil
		}
	}
	ledgers, _, err := e.ledgersWithName(ctx)
	if err != nil {
		return errors.Join(dropErr, err)
	}
	for _, s := range ledgers {
		if !s.promoted() || !e.ownsLedger(s) {
			continue
		}
		if err := e.unregister(ctx, s.ledger); err != nil {
			return err
		}
		saved, err := e.savedRules(ctx, s)
		if err != nil {
			return err
		}
		for _, namespace := range e.namespaces(s, saved) {
			if err := e.purge(ctx, s.ledger, namespace); err != nil {
				return err
			}
		}
	}
	if dropErr != nil {
		return &LedgerKeptError{Cause: dropErr}
	}
	return nil
}

// LedgerKeptError says that the subscriber's entries are gone, but the ledger's tables could not be dropped.
type LedgerKeptError struct{ Cause error }

func (e *LedgerKeptError) Error() string {
	return "the ledger is emptied, but its tables remain for their owner to drop: " + e.Cause.Error()
}

// ledgerInUse reports whether a checkpoint is that of a subscriber which has not been promoted.
func ledgerInUse(name string, state []byte) bool {
	if strings.HasPrefix(name, "/") {
		return false
	}
	var s State
	return json.Unmarshal(state, &s) != nil || !s.promoted()
}

// namespaces lists a ledger's namespaces. That of the rules comes last, since it names some of the others.
func (e *Engine) namespaces(s State, saved loadedRules) []string {
	all := []string{linkNamespace, shapeNamespace, stampNamespace, tieNamespace}
	for _, entity := range append(e.Reads().Entities, saved.Former...) {
		all = append(all, recordNamespace(entity))
	}
	for _, table := range s.Shared {
		all = append(all, ownerNamespace(table))
	}
	for _, list := range parkedLists {
		all = append(all, list.String())
	}
	return append(all, rulesNamespace)
}

// unregister takes a ledger off the target's list of writers.
func (e *Engine) unregister(ctx context.Context, ledger string) error {
	isIt := func(w writer) bool { return w.Ledger == ledger }
	for {
		all, stepNumber, err := e.readWriters(ctx)
		if err != nil || !slices.ContainsFunc(all, isIt) {
			return err
		}
		if err := e.saveWriters(ctx, stepNumber, slices.DeleteFunc(all, isIt)); !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

// purge deletes a namespace's entries, a page at a time.
func (e *Engine) purge(ctx context.Context, ledger, namespace string) error {
	for from := ""; ; {
		entries, next, err := e.target.LedgerEntries(ctx, ledger, namespace, from, purgePage)
		if err != nil {
			return err
		}
		err = e.deleteEntries(ctx, ledger, entries)
		if errors.Is(err, target.ErrStale) { // a sibling has fenced the ledger
			continue
		}
		if err != nil || next == "" {
			return err
		}
		from = next
	}
}

func (e *Engine) deleteEntries(ctx context.Context, ledger string, entries []target.LedgerEntry) error {
	if len(entries) == 0 {
		return nil
	}
	for i := range entries {
		entries[i].Value = nil
	}
	checkpoint, err := e.target.Checkpoint(ctx, ledger)
	if err != nil {
		return err
	}
	tx, err := e.target.Begin(ctx, ledger, checkpoint.Step)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	return tx.Commit(ctx, entries, checkpoint.State)
}
