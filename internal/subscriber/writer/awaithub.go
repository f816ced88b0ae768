package writer

import (
	"context"
	"slices"
)

// AwaitsHub reports whether a load should not begin yet. A hub that is itself loading sends its records as changes, in
// its own order, and children would come before their parents. Once it has them all, a load gets them in the plan's order.
//
// A load that follows events begins in the log, so it would gain nothing. Nor would one whose parents are in the target already.
func (e *Engine) AwaitsHub(ctx context.Context, s State) (bool, error) {
	if !s.Loading || s.Cursor != "" {
		return false, nil
	}
	p, err := e.currentPlan(ctx)
	if err != nil || len(p.parents) == 0 {
		return false, err
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return false, err
	}
	for child, parents := range p.parents {
		for _, parent := range parents {
			if !slices.Contains(hub.Loading, child) && !slices.Contains(hub.Loading, parent) {
				continue
			}
			written, _, err := e.target.LedgerEntries(ctx, s.ledger, recordNamespace(parent), "", 1)
			if err != nil {
				return false, err
			}
			if len(written) == 0 {
				return true, nil
			}
		}
	}
	return false, nil
}
