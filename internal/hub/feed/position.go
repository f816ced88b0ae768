package feed

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

const (
	maxConsumers = 1000 // remembered for one grant; others are served all the same
	saveDelay    = time.Second
	pruneEvery   = time.Hour
)

// positions gathers what consumers report, and saves the positions that have changed in one statement.
type positions struct {
	site    store.Site
	watcher *watcher

	mu       sync.Mutex
	reported map[string]map[string]store.Position // by grant and consumer
	unsaved  map[[2]string]store.Position
	prunedAt time.Time
}

// reportedPosition returns the position that a query shows. A consumer without a cursor is loading.
func reportedPosition(grant string, scope wire.Scope, q wire.Query) store.Position {
	p := store.Position{Grant: grant, Consumer: q.Report.Consumer, Scope: scope, Parked: q.Report.Parked, Loading: true, SeenAt: time.Now()}
	cursor, err := wire.ParseCursor(q.Cursor)
	if err != nil {
		return p
	}
	p.Epoch = cursor.Epoch
	p.Batch = cursor.Passed()
	p.Loading = cursor.Load != nil
	return p
}

// report has a consumer's position saved within saveDelay, if it is worth saving.
func (ps *positions) report(grant string, scope wire.Scope, q wire.Query) {
	p := reportedPosition(grant, scope, q)
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.reported[grant] == nil {
		ps.reported[grant] = map[string]store.Position{}
	}
	was, known := ps.reported[grant][p.Consumer]
	if known && !ps.worthSaving(was, p) {
		return
	}
	if !known && len(ps.reported[grant]) >= maxConsumers {
		return
	}
	if ps.unsaved == nil {
		ps.unsaved = map[[2]string]store.Position{}
		time.AfterFunc(saveDelay, ps.save)
	}
	ps.reported[grant][p.Consumer] = p
	ps.unsaved[[2]string{grant, p.Consumer}] = p
}

// worthSaving is false for a cursor that has only passed other scopes' batches, since the status works that out from the log.
func (ps *positions) worthSaving(was, is store.Position) bool {
	if is.SeenAt.Sub(was.SeenAt) > store.PositionInterval || is.Batch < was.Batch {
		return true
	}
	if is.Batch > was.Batch && ps.watcher.mayBeTouchedSince(is.Scope, was.Batch) {
		return true
	}
	was.Batch, was.SeenAt = is.Batch, is.SeenAt
	return was != is
}

// save loses its positions when it fails. Their consumers report again within store.PositionInterval.
func (ps *positions) save() {
	ps.mu.Lock()
	unsaved := slices.Collect(maps.Values(ps.unsaved))
	ps.unsaved = nil
	prune := time.Since(ps.prunedAt) > pruneEvery
	if prune {
		ps.prunedAt = time.Now()
		for _, consumers := range ps.reported {
			maps.DeleteFunc(consumers, func(_ string, p store.Position) bool { return time.Since(p.SeenAt) > store.KeepPositions })
		}
	}
	ps.mu.Unlock()

	ctx, stop := context.WithTimeout(context.Background(), store.PositionInterval)
	defer stop()
	if err := ps.site.Consumers().SavePositions(ctx, unsaved); err != nil {
		slog.Debug("consumers' positions are not saved", "error", err)
		return
	}
	if !prune {
		return
	}
	if err := ps.site.Consumers().Prune(ctx); err != nil {
		slog.Debug("old positions of consumers are not deleted", "error", err)
	}
}
