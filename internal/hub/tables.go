package hub

import (
	"context"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/sleep"
)

// newTableTimeout is how long the running hub may take to publish a table that has appeared.
const newTableTimeout = 30 * time.Second

// AwaitTables returns once the latest revision has each table that the hub's patterns selected at the time of the call,
// apart from those that need a person first. It fails with a *wire.StalledError if one stays locked.
func (h *Hub) AwaitTables(ctx context.Context) error {
	waiting, err := h.comingTables(ctx)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(newTableTimeout); len(waiting) > 0; {
		if time.Now().After(deadline) {
			return &wire.StalledError{Entity: waiting[0].Name, Reason: "its new table is not captured yet; " +
				"check that tidings runs, and that no transaction keeps the table locked"}
		}
		if err := sleep.For(ctx, 12*barrierPoll); err != nil {
			return err
		}
		coming, err := h.comingTables(ctx)
		if err != nil {
			return err
		}
		waiting = slices.DeleteFunc(waiting, func(p discover.Pending) bool {
			return !slices.ContainsFunc(coming, func(still discover.Pending) bool { return still.Table == p.Table })
		})
	}
	return nil
}

func (h *Hub) comingTables(ctx context.Context) ([]discover.Pending, error) {
	_, c, err := h.Current(ctx)
	if err != nil || c.Tables == nil {
		return nil, err
	}
	tables, err := h.source.Tables(ctx)
	if err != nil {
		return nil, err
	}
	found := discover.Find(discover.Input{Definitions: c.definitions, Tables: tables, Applied: c.Entities, Retired: c.retired})
	pending, err := discover.Assess(ctx, h.source, c.Entities, found.Candidates)
	return slices.DeleteFunc(pending, func(p discover.Pending) bool { return !p.Coming() }), err
}
