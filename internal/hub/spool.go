package hub

import (
	"context"
	"math"
	"slices"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// maxSpooledBytes bounds the chunks that one batch reads. The last may pass it.
const maxSpooledBytes = 16 << 20

// addSpooled adds the spool's changes to those of the work table, and notes in the stage which chunks they came from.
//
// A commit is in the log before it is visible, so the batch takes a chunk only if its snapshot shows all of it. It reads
// the others too, since the snapshot may show some of their transactions, and keeps them for a later batch.
func (h *Hub) addSpooled(
	ctx context.Context, catalog *Catalog, s *stage, changes source.Changes, snap source.Snapshot,
) (source.Changes, error) {
	head := s.After
	if !head.ReadsLog && !head.HasSpooled() {
		return changes, nil
	}
	room := max(h.limits.Changes-len(changes.List), 1)
	end := source.LogOffset(math.MaxUint64)
	drained := changes.Drained && head.Unscanned <= int64(room)
	if drained && head.ReadsLog {
		var err error
		end, drained, err = h.awaitSnapshot(ctx, head, snap)
		if err != nil {
			return changes, err
		}
	}
	chunks, err := h.site.Spool().Chunks(ctx, head, room)
	if err != nil {
		return changes, err
	}
	later := slices.IndexFunc(chunks, func(c store.Chunk) bool { return c.ID >= head.Spooled && c.After >= end })
	if later >= 0 {
		chunks = chunks[:later] // the rest was committed after the snapshot
	}
	pick := chunkPicker{changes: room, bytes: maxSpooledBytes, listedTo: head.Spooled - head.Unscanned + int64(room)}
	if err := pick.from(ctx, snap, chunks); err != nil {
		return changes, err
	}
	s.Spool = pick.update
	ids := slices.Concat(s.Spool.Taken, s.Spool.Kept)
	lists, err := h.site.Spool().Changes(ctx, head, ids)
	if err != nil {
		return changes, err
	}
	changes.List = slices.Grow(changes.List, room-pick.changes)
	for _, c := range chunks {
		changes.List = append(changes.List, lists[c.ID]...)
	}
	changes.Drained = drained && len(lists) == len(chunks)
	for _, id := range s.Spool.Taken {
		delete(lists, id)
	}
	s.Spool.Rewritten, err = rebaseKept(ctx, catalog, snap, lists)
	return changes, err
}

// awaitSnapshot waits briefly until the spool has had every change that a snapshot shows.
func (h *Hub) awaitSnapshot(ctx context.Context, head store.Head, snap source.Snapshot) (end source.LogOffset, passed bool, err error) {
	log, isReader := h.source.(source.LogReader)
	logSnap, isLogSnap := snap.(source.LogSnapshot)
	if !isReader || !isLogSnap {
		return math.MaxUint64, false, nil
	}
	end, err = logSnap.LogEnd(ctx)
	if err != nil {
		return 0, false, err
	}
	passed, err = h.awaitOffset(ctx, log, head, end)
	return end, passed, err
}

// chunkPicker chooses the chunks of one batch.
type chunkPicker struct {
	changes, bytes int   // the room that is left
	listedTo       int64 // the id from which chunks are listed only to tell that there are more
	update         store.SpoolUpdate
}

// from picks chunks in order while there is room. Those that wait for a commit to become visible come last, so that they
// hold up no others.
func (p *chunkPicker) from(ctx context.Context, snap source.Snapshot, chunks []store.Chunk) error {
	var waiting []store.Chunk
	for _, c := range chunks {
		if p.full() || c.ID >= p.listedTo {
			break
		}
		shown, err := shows(ctx, snap, c)
		if err != nil {
			return err
		}
		switch {
		case shown:
			p.update.Taken = append(p.update.Taken, p.reserve(c))
		case c.Waits:
			waiting = append(waiting, c)
		default:
			p.update.Kept = append(p.update.Kept, p.reserve(c))
		}
	}
	for _, c := range waiting {
		if !p.full() {
			p.update.Kept = append(p.update.Kept, p.reserve(c))
		}
	}
	return nil
}

func (p *chunkPicker) full() bool { return p.changes <= 0 || p.bytes <= 0 }

// reserve takes a chunk's room, and returns its id.
func (p *chunkPicker) reserve(c store.Chunk) int64 {
	p.changes -= c.Changes
	p.bytes -= c.Bytes
	return c.ID
}

func shows(ctx context.Context, snap source.Snapshot, c store.Chunk) (bool, error) {
	logSnap, ok := snap.(source.LogSnapshot)
	if !ok || c.Fence == nil {
		return true, nil
	}
	return logSnap.Shows(ctx, c.Fence)
}

// spoolIsDue reports whether a batch is needed although no spooled change is new: a kept chunk has become visible, or
// the last batch was incomplete because the reader was behind, and it has caught up.
func (h *Hub) spoolIsDue(ctx context.Context, head store.Head) (bool, error) {
	switch {
	case head.RetryDue:
		return true, nil
	case head.HasKept:
		return h.showsKept(ctx, head)
	case head.ReadsLog && head.Drained < head.Batch:
		return h.logCaughtUp(ctx, head)
	}
	return false, nil
}

// showsKept reports whether a new snapshot shows one of the kept chunks.
func (h *Hub) showsKept(ctx context.Context, head store.Head) (shown bool, err error) {
	chunks, err := h.site.Spool().Chunks(ctx, head, 0)
	if err != nil {
		return false, err
	}
	err = h.source.Inspect(ctx, func(snap source.Snapshot) error {
		for _, c := range chunks {
			shown, err = shows(ctx, snap, c)
			if err != nil || shown {
				return err
			}
		}
		return nil
	})
	return shown, err
}

// spoolBacklog counts the spooled changes. A log that has not been read to its end counts as one change at least.
func (h *Hub) spoolBacklog(ctx context.Context, head store.Head) (source.Backlog, error) {
	if !head.ReadsLog && !head.HasSpooled() {
		return source.Backlog{}, nil
	}
	caughtUp, err := h.logCaughtUp(ctx, head)
	if err != nil {
		return source.Backlog{}, err
	}
	backlog, err := h.site.Spool().Backlog(ctx, head)
	if err != nil || caughtUp || backlog.Changes > 0 {
		return backlog, err
	}
	reader, err := h.site.Spool().Reader(ctx)
	return source.Backlog{Changes: 1, Oldest: reader.SavedAt}, err
}
