package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

const untaken = "FROM tidings_change FORCE INDEX (by_scan) WHERE taken = 0 ORDER BY id"

// maxScanBytes bounds the keys and content that one Scan keeps in memory.
const maxScanBytes = 32 << 20

// errEnough stops the reading of rows at a scan's limit.
var errEnough = errors.New("enough rows")

// Backlog implements source.Source. It takes one query, except the first time that a position is passed in.
func (s *Source) Backlog(ctx context.Context, after source.Position, limit int) (source.Backlog, error) {
	p, err := decodePosition(after)
	if err != nil {
		return source.Backlog{}, err
	}
	backlog, token, err := s.count(ctx, limit)
	if err == nil && token == p.Token {
		return backlog, nil
	}
	// The position is new, or the query failed. confirmPosition also explains a failure, such as missing capture.
	if err := s.confirmPosition(ctx, p); err != nil {
		return source.Backlog{}, err
	}
	backlog, token, err = s.count(ctx, limit)
	if err != nil {
		return backlog, err
	}
	if token != p.Token {
		return source.Backlog{}, source.ErrRewound
	}
	return backlog, nil
}

// count returns the changes that are not taken, and the token of the last confirmed position.
func (s *Source) count(ctx context.Context, limit int) (backlog source.Backlog, token string, err error) {
	const query = `SELECT COALESCE((SELECT token FROM tidings_capture), ''), COUNT(*), MIN(made_at)
		FROM (SELECT made_at ` + untaken + ` LIMIT ?) AS waiting`
	var oldest sql.NullString
	if err := s.db.QueryRowContext(ctx, query, limit).Scan(&token, &backlog.Changes, &oldest); err != nil {
		return backlog, token, err
	}
	if oldest.Valid {
		backlog.Oldest, err = time.Parse(time.DateTime, oldest.String)
	}
	return backlog, token, err
}

// Scan implements source.Source. It reads the changes that are not yet taken. It does not record them as taken, since the
// caller may throw the position away.
func (s *Source) Scan(
	ctx context.Context, entities []source.Entity, after source.Position, limit int, read func(source.Changes, source.Snapshot) error,
) (source.Position, error) {
	p, err := decodePosition(after)
	if err != nil {
		return nil, err
	}
	if err := s.confirmPosition(ctx, p); err != nil {
		return nil, err
	}
	visible, err := s.visibleBeforeScan(ctx)
	if err != nil {
		return nil, err
	}
	next := after
	err = s.view(ctx, func(tx *sql.Tx) error {
		st, err := s.state(ctx, tx, "") // the first read fixes the snapshot
		if err != nil {
			return err
		}
		if st.token != p.Token {
			return source.ErrRewound
		}
		changes, taken, err := takeChanges(ctx, tx, entities, limit)
		if err != nil {
			return err
		}
		if len(taken) > 0 {
			next, err = st.child(taken).encode()
			if err != nil {
				return err
			}
		}
		snap := &snapshot{source: s, tx: tx, verifiedTables: map[string]*verifiedTable{}, visible: visible, measured: s.capturesLog()}
		return read(changes, snap)
	})
	if err != nil {
		return nil, err
	}
	return next, nil
}

// changeRow is a row of the work table.
type changeRow struct {
	id                                    int64
	entity, op, cid, content, watched, at sql.RawBytes
}

// event decodes a row that tidings_emit wrote. ok is false for any other row.
func (row changeRow) event() (c source.Change, ok bool, err error) {
	if row.content == nil || row.watched != nil {
		return c, false, nil
	}
	at, err := time.Parse(time.DateTime, string(row.at))
	if err != nil {
		return c, false, err
	}
	c, ok = source.Emitted(string(row.entity), string(row.cid), row.content, at)
	return c, ok, nil
}

// takeChanges reads up to limit changes that are not yet taken, and returns them with their ids.
func takeChanges(ctx context.Context, tx *sql.Tx, entities []source.Entity, limit int) (changes source.Changes, taken spans, err error) {
	decoders := make(map[string]*decoder, len(entities))
	for _, e := range entities {
		decoders[e.Name] = &decoder{entity: e, key: keyColumns(e)}
	}
	var row changeRow
	var rows, bytes int
	query := fmt.Sprintf("SELECT id, entity, LEFT(type, 1), cid, content, watched, made_at %s LIMIT %d", untaken, uint64(limit)+1)
	destinations := []any{&row.id, &row.entity, &row.op, &row.cid, &row.content, &row.watched, &row.at}
	err = forEachRow(ctx, tx, query, destinations, func() (err error) {
		if rows == limit || bytes >= maxScanBytes {
			return errEnough
		}
		if rows == 0 {
			changes.Oldest, err = time.Parse(time.DateTime, string(row.at))
			if err != nil {
				return err
			}
		}
		rows++
		bytes += len(row.cid) + len(row.content)
		taken = taken.add(row.id)
		event, isEvent, err := row.event()
		if err != nil {
			return err
		}
		d := decoders[string(row.entity)]
		switch {
		case isEvent:
			changes.List = append(changes.List, event)
		case d != nil && !d.entity.Events:
			changes.List = append(changes.List, d.change(row))
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return changes, taken, nil
	}
	changes.Drained = true
	return changes, taken, err
}

// content is the JSON in the column of that name.
type content struct {
	Old map[string]*string `json:"old"`
	New map[string]*string `json:"new"`
}

type decoder struct {
	entity source.Entity
	key    []wire.Column
}

// change decodes a row. It leaves out a key that it cannot read, so that the change stands for every record.
func (d *decoder) change(row changeRow) source.Change {
	c := source.Change{Entity: d.entity.Name, Op: source.Op(row.op[0] - '0')}
	switch {
	case row.watched != nil && row.content != nil:
		c.Table = string(row.watched)
		c.Values = string(row.content)
	case row.cid == nil: // any record may have changed
	case len(d.key) == 1:
		c.Key = wire.Key{canonical(d.key[0], string(row.cid))}
	default:
		if key, err := wire.ParseKey(string(row.cid)); err == nil && len(key) == len(d.key) {
			for i, column := range d.key {
				key[i] = canonical(column, key[i])
			}
			c.Key = key
		}
	}
	var values content
	if c.Key == nil || row.content == nil {
		return c
	}
	if err := json.Unmarshal(row.content, &values); err != nil {
		return c
	}
	c.Old = values.Old
	for name, text := range c.Old {
		if i := d.entity.Schema.Index(name); i < 0 {
			delete(c.Old, name) // no longer published
		} else if text != nil {
			*text = canonical(d.entity.Schema.Columns[i], *text)
		}
	}
	return c
}

func keyColumns(e source.Entity) []wire.Column {
	columns := make([]wire.Column, len(e.Schema.Key))
	for i, name := range e.Schema.Key {
		columns[i] = e.Schema.Columns[e.Schema.Index(name)]
	}
	return columns
}
