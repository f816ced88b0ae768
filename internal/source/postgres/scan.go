package postgres

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

// maxChangeBytes bounds the keys and contents that one scan takes.
const maxChangeBytes = 16 << 20

// poll is the position and snapshot of one call to Backlog. Until a transaction ends, another call would find the same.
type poll struct {
	after source.Position
	now   xidSnapshot
}

// Backlog implements source.Source.
func (s *Source) Backlog(ctx context.Context, after source.Position, limit int) (source.Backlog, error) {
	backlog, err := s.backlog(ctx, after, min(limit, math.MaxInt32))
	return backlog, s.wrapError(err)
}

func (s *Source) backlog(ctx context.Context, after source.Position, limit int) (backlog source.Backlog, err error) {
	if s.unchangedSinceEmptyPoll(ctx, after) {
		return backlog, nil
	}
	p, err := decodePosition(after)
	if err != nil {
		return backlog, err
	}
	var (
		now     xidSnapshot
		current bool
	)
	err = s.pool.QueryRow(ctx, `SELECT pg_current_snapshot()::text, `+isCurrent, p.Lineage, p.TokenID, p.Token).Scan(&now, &current)
	if err != nil {
		return backlog, err
	}
	if !current {
		return backlog, source.ErrRewound
	}
	var oldest *time.Time
	for more := true; more && backlog.Changes < limit; {
		span, end := p.next(now)
		more = p.paging() // the changes committed since paging began form a second span
		if len(span.firsts) > 0 {
			row := s.pool.QueryRow(ctx, `SELECT $6::int + count(*), least($7, min(made_at)) FROM tidings.changes($1, $2, $3, $4, $5)`,
				span.firsts, span.ends, span.afterID, limit-backlog.Changes, math.MaxInt64, backlog.Changes, oldest)
			err := row.Scan(&backlog.Changes, &oldest)
			if err != nil {
				return backlog, err
			}
		}
		p.finish(end)
	}
	if oldest != nil {
		backlog.Oldest = *oldest
		return backlog, nil
	}
	entities, err := changedPartitions(ctx, s.pool, p.PartitionTrees)
	if err != nil {
		return backlog, err
	}
	if len(entities) > 0 {
		return source.Backlog{Changes: min(len(entities), limit), Oldest: time.Now()}, nil
	}
	if limit > 0 {
		s.lastEmptyPoll.Store(&poll{after: after, now: now})
	}
	return backlog, nil
}

// unchangedSinceEmptyPoll reports whether no transaction has ended since a poll found nothing past this position.
// An idle hub asks this many times a second. It needs none of the pinned settings, which would cost more than it does.
// After an error it reports false, and the full poll meets that error or gets round it.
func (s *Source) unchangedSinceEmptyPoll(ctx context.Context, after source.Position) bool {
	last := s.lastEmptyPoll.Load()
	if last == nil || !slices.Equal(last.after, after) {
		return false
	}
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return false
	}
	defer conn.Release()
	const query = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_catalog.pg_current_snapshot(); COMMIT"
	results, err := conn.Conn().PgConn().Exec(ctx, query).ReadAll()
	if err != nil {
		return false
	}
	var now xidSnapshot
	return now.Scan(string(results[1].Rows[0][0])) == nil && now.equal(last.now)
}

// Scan implements source.Source.
func (s *Source) Scan(
	ctx context.Context, entities []source.Entity, after source.Position, limit int, read func(source.Changes, source.Snapshot) error,
) (source.Position, error) {
	p, err := decodePosition(after)
	if err != nil {
		return nil, err
	}
	var readErr error
	err = s.transact(ctx, beginScan, func(tx pgx.Tx) error {
		snap, err := s.newSnapshot(ctx, tx)
		if err != nil {
			return err
		}
		now, current, err := s.issueToken(ctx, tx, &p)
		if err != nil {
			return err
		}
		if !current {
			return source.ErrRewound
		}
		rows, drained, err := takeChanges(ctx, tx, &p, now, min(limit, math.MaxInt32))
		if err != nil {
			return err
		}
		changes := decodeChanges(entities, rows)
		changes.Drained = drained
		affected, err := changedPartitions(ctx, tx, p.PartitionTrees)
		if err != nil {
			return err
		}
		for _, entity := range affected { // a change without a key stands for every record
			changes.List = append(changes.List, source.Change{Entity: entity, Op: source.Update})
			changes.Oldest = cmp.Or(changes.Oldest, time.Now())
		}
		p.PartitionTrees, err = partitionTrees(ctx, tx)
		if err != nil {
			return err
		}
		snap.xids = now
		readErr = read(changes, snap)
		return readErr
	})
	if err != nil {
		return nil, cmp.Or(readErr, s.wrapError(err))
	}
	return json.Marshal(p)
}

// changeRow is a row of the work table.
type changeRow struct {
	id      int64
	xid     uint64
	madeAt  time.Time
	typ     int32
	entity  string
	watched string
	cid     *string
	content []byte
}

// takeChanges returns the changes that follow p, and moves p past them.
func takeChanges(ctx context.Context, tx pgx.Tx, p *position, now xidSnapshot, limit int) (taken []changeRow, drained bool, err error) {
	bytesLeft := maxChangeBytes
	for !drained {
		span, end := p.next(now)
		var c changeRow
		// One row more than is wanted tells whether there are others.
		rows, _ := tx.Query(ctx, `SELECT id, xid, made_at, type, entity, coalesce(watched, ''), cid, content::text
			FROM tidings.changes(coalesce($1::xid8[], '{}'), $2, $3, least($4::int8, 2147483647)::int, $5)`,
			span.firsts, span.ends, span.afterID, limit-len(taken)+1, bytesLeft)
		full := false
		_, err := pgx.ForEachRow(rows, []any{&c.id, &c.xid, &c.madeAt, &c.typ, &c.entity, &c.watched, &c.cid, &c.content}, func() error {
			// Rows with equal ids stay in one batch, since a position cannot point between them.
			full = len(taken) >= limit && (c.xid != p.XID || c.id != p.ID)
			if full {
				return nil
			}
			bytesLeft -= len(c.content)
			if c.cid != nil {
				bytesLeft -= len(*c.cid)
			}
			taken = append(taken, c)
			p.Paging = end
			p.XID = c.xid
			p.ID = c.id
			return nil
		})
		if err != nil || full || len(taken) > limit || bytesLeft <= 0 {
			return taken, false, err
		}
		drained = end.equal(now)
		p.finish(end)
	}
	return taken, true, nil
}
