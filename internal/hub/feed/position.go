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

// positions gathers what consumers report, and saves what is news in one statement for them all.
type positions struct {
	site  store.Site
	watch *watch

	mu       sync.Mutex
	noted    map[string]map[string]store.Position // by grant and consumer
	unsaved  map[[2]string]store.Position
	prunedAt time.Time
}

func (ps *positions) note(grant string, scope wire.Scope, q wire.Query) {
	p := store.Position{Grant: grant, Consumer: q.Report.Consumer, Scope: scope, Parked: q.Report.Parked, Loading: true, SeenAt: time.Now()}
	if c, err := wire.ParseCursor(q.Cursor); err == nil {
		p.Epoch, p.Batch, p.Loading = c.Epoch, c.Passed(), c.Load != nil
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.noted[grant] == nil {
		ps.noted[grant] = map[string]store.Position{}
	}
	was, known := ps.noted[grant][p.Consumer]
	if known && !ps.news(was, p) || !known && len(ps.noted[grant]) >= maxConsumers {
		return
	}
	if ps.unsaved == nil {
		ps.unsaved = map[[2]string]store.Position{}
		time.AfterFunc(saveDelay, ps.save)
	}
	ps.noted[grant][p.Consumer], ps.unsaved[[2]string{grant, p.Consumer}] = p, p
}

// news is false for a cursor that has only passed other scopes' batches, which the status can tell unaided.
func (ps *positions) news(was, is store.Position) bool {
	if is.SeenAt.Sub(was.SeenAt) > store.PositionInterval || is.Batch < was.Batch || is.Batch > was.Batch && ps.watch.touched(is.Scope, was.Batch) {
		return true
	}
	was.Batch, was.SeenAt = is.Batch, is.SeenAt
	return was != is
}

// save loses its positions when it fails. Their consumers report again within store.PositionInterval.
func (ps *positions) save() {
	ps.mu.Lock()
	unsaved, prune := slices.Collect(maps.Values(ps.unsaved)), time.Since(ps.prunedAt) > pruneEvery
	if ps.unsaved = nil; prune {
		ps.prunedAt = time.Now()
		for _, consumers := range ps.noted {
			maps.DeleteFunc(consumers, func(_ string, p store.Position) bool { return time.Since(p.SeenAt) > store.KeepPositions })
		}
	}
	ps.mu.Unlock()

	ctx, stop := context.WithTimeout(context.Background(), store.PositionInterval)
	defer stop()
	err := ps.site.Consumers().SavePositions(ctx, unsaved)
	if err == nil && prune {
		err = ps.site.Consumers().Prune(ctx)
	}
	if err != nil {
		slog.Debug("consumers' positions are not saved", "error", err)
	}
}
