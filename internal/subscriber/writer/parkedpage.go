package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// ErrBadPosition says that a position is none that ParkedPage returned.
var ErrBadPosition = errors.New("not a position in the list of parked records")

// ParkedPage returns up to limit parked records from a position on, and the position of the rest, which is nil at the end.
// Its cost does not depend on how many records are parked.
func (e *Engine) ParkedPage(ctx context.Context, from Position, limit int) (page []Parked, next *Position, err error) {
	if from.Namespace < 0 || from.Namespace >= len(parkedLists) {
		return nil, nil, ErrBadPosition
	}
	s, err := e.State(ctx)
	if err != nil {
		return nil, nil, err
	}
	for len(page) < limit {
		entries, cursor, err := e.readParked(ctx, s, parkedLists[from.Namespace], from.From, limit-len(page))
		if err != nil {
			return nil, nil, err
		}
		for _, entry := range entries {
			page = append(page, entry.Parked)
		}
		more := from.advance(cursor, len(parkedLists))
		if !more {
			return page, nil, nil
		}
	}
	return page, &from, nil
}

// FindParked returns the parked records that have a key, of any entity that the subscriber has rules for.
func (e *Engine) FindParked(ctx context.Context, key wire.Key) ([]Parked, error) {
	var ledgerKeys []string
	for _, rule := range e.Def.Rules {
		rec := record{entity: rule.Entity, keyText: key.String()}
		ledgerKeys = append(ledgerKeys, rec.parkedKey())
	}
	slices.Sort(ledgerKeys)
	ledgerKeys = slices.Compact(ledgerKeys)

	var found []Parked
	err := e.inspect(ctx, func(_ State, tx target.Tx) error {
		found = nil
		for _, list := range parkedLists {
			values, err := tx.LedgerEntries(ctx, list.String(), ledgerKeys)
			if err != nil {
				return err
			}
			for _, value := range values {
				if value == nil {
					continue
				}
				var entry parkedEntry
				if err := json.Unmarshal(value, &entry); err != nil {
					return errDamaged
				}
				found = append(found, entry.Parked)
			}
		}
		return nil
	})
	return found, err
}
