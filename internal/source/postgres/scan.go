package postgres

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// maxChangeBytes bounds the keys and contents that one scan takes.
const maxChangeBytes = 16 << 20

// poll is a look at the backlog. While no transaction ends, the next finds the same.
type poll struct {
	after source.Position
	now   xacts
}

// Backlog implements source.Source.
func (s *Source) Backlog(ctx context.Context, after source.Position, limit int) (source.Backlog, error) {
	backlog, err := s.backlog(ctx, after, min(limit, math.MaxInt32))
	return backlog, s.failed(err)
}

func (s *Source) backlog(ctx context.Context, after source.Position, limit int) (backlog source.Backlog, err error) {
	p, err := decodePosition(after)
	if err != nil {
		return backlog, err
	}
	var (
		now     xacts
		current bool
	)
	if err := s.pool.QueryRow(ctx, `SELECT pg_current_snapshot()::text, `+isCurrent, p.Lineage, p.Mark, p.Token).Scan(&now, &current); err != nil {
		return backlog, err
	}
	if !current {
		return backlog, source.ErrRewound
	}
	if last := s.quiet.Load(); last != nil && last.now.equal(now) && slices.Equal(last.after, after) {
		return backlog, nil
	}
	var oldest *time.Time
	for more := true; more && backlog.Changes < limit; {
		span, end := p.next(now)
		if more = p.paging(); len(span.firsts) > 0 {
			err := s.pool.QueryRow(ctx, `SELECT $6::int + count(*), least($7, min(made_at)) FROM tidings.changes($1, $2, $3, $4, $5)`,
				span.firsts, span.ends, span.afterID, limit-backlog.Changes, math.MaxInt64, backlog.Changes, oldest).Scan(&backlog.Changes, &oldest)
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
	entities, err := felled(ctx, s.pool, p.Trees)
	if len(entities) > 0 {
		backlog = source.Backlog{Changes: min(len(entities), limit), Oldest: time.Now()}
	} else if err == nil && limit > 0 {
		s.quiet.Store(&poll{after, now})
	}
	return backlog, err
}

// Scan implements source.Source.
func (s *Source) Scan(ctx context.Context, entities []source.Entity, after source.Position, limit int, read func(source.Changes, source.Snapshot) error) (source.Position, error) {
	p, err := decodePosition(after)
	if err != nil {
		return nil, err
	}
	var readErr error
	err = s.transact(ctx, marking, func(tx pgx.Tx) error {
		now, current, err := s.mark(ctx, tx, &p)
		if err != nil || !current {
			return cmp.Or(err, source.ErrRewound)
		}
		rows, drained, err := take(ctx, tx, &p, now, min(limit, math.MaxInt32))
		if err != nil {
			return err
		}
		changes := decodeChanges(entities, rows)
		changes.Drained = drained
		whole, err := felled(ctx, tx, p.Trees)
		if err != nil {
			return err
		}
		for _, entity := range whole {
			changes.List = append(changes.List, source.Change{Entity: entity, Op: source.Update})
			changes.Oldest = cmp.Or(changes.Oldest, time.Now())
		}
		if p.Trees, err = trees(ctx, tx); err != nil {
			return err
		}
		readErr = read(changes, &snapshot{tx: tx})
		return readErr
	})
	if err != nil {
		return nil, cmp.Or(readErr, s.failed(err))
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

// take returns the changes that follow p, and moves p past them.
func take(ctx context.Context, tx pgx.Tx, p *position, now xacts, limit int) (taken []changeRow, drained bool, err error) {
	for room := maxChangeBytes; !drained; {
		span, end := p.next(now)
		var c changeRow
		// One row more than is wanted tells whether there are others.
		rows, _ := tx.Query(ctx, `SELECT id, xid, made_at, type, entity, coalesce(watched, ''), cid, content::text
			FROM tidings.changes(coalesce($1::xid8[], '{}'), $2, $3, least($4::int8, 2147483647)::int, $5)`,
			span.firsts, span.ends, span.afterID, limit-len(taken)+1, room)
		full := false
		_, err := pgx.ForEachRow(rows, []any{&c.id, &c.xid, &c.madeAt, &c.typ, &c.entity, &c.watched, &c.cid, &c.content}, func() error {
			// A position cannot stand between equal ids.
			full = len(taken) >= limit && (c.xid != p.XID || c.id != p.ID)
			if full {
				return nil
			}
			room -= len(c.content)
			if c.cid != nil {
				room -= len(*c.cid)
			}
			taken = append(taken, c)
			p.Paging, p.XID, p.ID = end, c.xid, c.id
			return nil
		})
		if err != nil || full || len(taken) > limit || room <= 0 {
			return taken, false, err
		}
		drained = end.equal(now)
		p.finish(end)
	}
	return taken, true, nil
}

// decodeChanges keeps every event. It drops the changes of other entities, and those whose key does not fit the entity's:
// they date from another definition, and applying this one has started a resync.
func decodeChanges(entities []source.Entity, rows []changeRow) source.Changes {
	type known struct {
		schema wire.Schema
		key    []wire.Column
	}
	byName := make(map[string]*known, len(entities))
	for _, e := range entities {
		byName[e.Name] = &known{e.Schema, keyColumns(e)}
	}
	slices.SortStableFunc(rows, func(a, b changeRow) int { return cmp.Compare(a.id, b.id) })
	changes := source.Changes{List: make([]source.Change, 0, len(rows))}
	for _, row := range rows {
		if row.cid != nil && row.watched == "" {
			if event, ok := source.Emitted(row.entity, *row.cid, row.content, row.madeAt); ok {
				changes.List, changes.Oldest = append(changes.List, event), cmp.Or(changes.Oldest, row.madeAt)
				continue
			}
		}
		e := byName[row.entity]
		if e == nil || e.schema.Events {
			continue
		}
		c := source.Change{Entity: row.entity, Op: source.Op(row.typ)}
		for c.Op > 9 {
			c.Op /= 10
		}
		switch {
		case row.cid == nil:
		case row.watched != "":
			c.Table, c.Values = row.watched, *row.cid
		default:
			if c.Key, c.Old = decodeKey(e.key, *row.cid), decodeOld(e.schema, row.content); c.Key == nil {
				continue
			}
		}
		changes.List, changes.Oldest = append(changes.List, c), cmp.Or(changes.Oldest, row.madeAt)
	}
	return changes
}

func decodeKey(columns []wire.Column, cid string) wire.Key {
	key := wire.Key{cid}
	if len(columns) > 1 {
		if key, _ = wire.ParseKey(cid); len(key) != len(columns) {
			return nil
		}
	}
	for i, c := range columns {
		key[i] = wireText(c, key[i])
	}
	return key
}

func decodeOld(schema wire.Schema, content []byte) map[string]*string {
	if content == nil {
		return nil
	}
	var sides struct {
		Old map[string]*string `json:"old"`
	}
	if json.Unmarshal(content, &sides) != nil {
		return nil
	}
	for name, text := range sides.Old {
		if i := schema.Index(name); i < 0 {
			delete(sides.Old, name)
		} else if text != nil {
			*text = wireText(schema.Columns[i], *text)
		}
	}
	return sides.Old
}

func wireText(c wire.Column, text string) string { return string(pgdb.ToWire(c.Kind, []byte(text))) }
