package relay

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// A position is the last turn taken, in decimal.
func position(turn int64) source.Position { return strconv.AppendInt(nil, turn, 10) }

func turnOf(p source.Position) (int64, error) {
	turn, err := strconv.ParseInt(string(p), 10, 64)
	if err != nil { // the hub had a database for its source
		return 0, source.ErrRewound
	}
	return turn, nil
}

// Origin is the start of the copy.
func (*Relay) Origin(context.Context) (source.Position, error) { return position(0), nil }

// Backlog counts the copy's rows past a position.
func (r *Relay) Backlog(ctx context.Context, after source.Position, limit int) (b source.Backlog, err error) {
	turn, err := turnOf(after)
	if err == nil {
		b.Changes, b.Oldest, err = r.mirror.Backlog(ctx, turn, limit)
	}
	return b, err
}

// Scan takes the copy's rows past a position as changes.
func (r *Relay) Scan(ctx context.Context, entities []source.Entity, after source.Position, limit int, read func(source.Changes, source.Snapshot) error) (source.Position, error) {
	turn, err := turnOf(after)
	if err != nil {
		return nil, err
	}
	err = r.mirror.View(ctx, func(v store.MirrorView) error {
		rows, all, err := v.Changed(ctx, turn, limit)
		changes := source.Changes{List: make([]source.Change, len(rows)), Drained: all}
		for i := 0; i < len(rows) && err == nil; i++ {
			changes.Oldest, turn = rows[0].ChangedAt, rows[i].Turn
			changes.List[i], err = changeOf(rows[i])
		}
		if err != nil {
			return err
		}
		return read(changes, snapshot{r, v})
	})
	return position(turn), err
}

func changeOf(row store.Mirrored) (c source.Change, err error) {
	c = source.Change{Entity: row.Entity, Op: source.Op(strconv.Itoa(row.Type)[0] - '0')}
	if c.Key, err = wire.ParseKey(row.Key); err != nil {
		return c, err
	}
	if row.Data != nil {
		c.Event = &source.Event{Scope: string(row.Scope), Data: string(row.Data), At: row.ChangedAt}
		if row.Expires != nil {
			c.Event.Expires = *row.Expires
		}
	}
	if row.Old == nil {
		return c, nil
	}
	var old map[string]jsontext.Value
	err = json.Unmarshal(row.Old, &old)
	c.Old = make(map[string]*string, len(old))
	for name, value := range old {
		switch c.Old[name] = new(string(value)); value.Kind() {
		case 'n':
			c.Old[name] = nil
		case '"':
			text, _ := jsontext.AppendUnquote(nil, value) // the decoder has accepted it
			c.Old[name] = new(string(text))
		}
	}
	return c, err
}

// MarkNotified frees the removals and events up to a position for Archive.
func (r *Relay) MarkNotified(ctx context.Context, _ int64, upTo source.Position) error {
	if turn, err := turnOf(upTo); err == nil {
		return r.mirror.SetNotified(ctx, turn)
	}
	return nil
}

// Archive deletes published removals and events: their archive is at the first hub.
func (r *Relay) Archive(ctx context.Context, _ time.Time, limit int) (int, error) {
	return r.mirror.Prune(ctx, limit)
}

// Prune has nothing to delete, for the same reason.
func (*Relay) Prune(context.Context, time.Time, int) (int, error) { return 0, nil }

// History is at the first hub too.
func (*Relay) History(context.Context, source.Entity, wire.Key, int) ([]source.Trace, error) {
	return nil, nil
}

// Acknowledge is never asked for, as no relayed entity has an rversion of its own.
func (*Relay) Acknowledge(context.Context, source.Entity, []source.Receipt) ([]source.Receipt, error) {
	return nil, nil
}

type snapshot struct {
	relay *Relay
	view  store.MirrorView
}

func (s snapshot) Read(ctx context.Context, e source.Entity, keys []wire.Key, yield func([][]byte, bool) error) error {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.String()
	}
	row := make([][]byte, len(e.Selected))
	return s.view.Records(ctx, e.Name, names, func(m *store.Mirrored) error {
		if err := s.relay.fits(ctx, m.Schema, e.Schema); err != nil {
			return err
		}
		values, err := e.Schema.Values(m.Data)
		if err != nil {
			return err
		}
		clear(row)
		for i, v := range values {
			if v.Valid {
				row[i] = []byte(v.Text)
			}
		}
		for i, level := range strings.Split(string(m.Scope), "/") {
			if text, err := url.PathUnescape(level); err == nil && level != "_" && i < len(e.Scope) {
				row[len(values)+i] = []byte(text)
			}
		}
		return yield(row, false)
	})
}

// fits stalls an entity while the followed hub's shape cannot be told in the published one. A row of
// an earlier shape is about to be replaced, and until then lacks only what is new.
func (r *Relay) fits(ctx context.Context, id string, published wire.Schema) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id == published.ID || r.fitting[[2]string{id, published.ID}] {
		return nil
	}
	hub, err := r.followed(ctx)
	if err != nil {
		return source.Broken("its shape has changed, and the followed hub cannot be asked how: %v", err)
	}
	if now := schemaOf(hub, published.Entity); now != nil && now.ID != published.ID {
		lost := slices.ContainsFunc(published.Columns, func(c wire.Column) bool {
			i := now.Index(c.Name)
			return i < 0 || now.Columns[i].Kind != c.Kind
		})
		if lost || !slices.Equal(now.Key, published.Key) || len(now.Scope) != len(published.Scope) {
			return source.Broken("hub %s has changed its key, scope or columns; run tidings apply", hub.Name)
		}
	}
	r.fitting[[2]string{id, published.ID}] = true
	return nil
}

func (s snapshot) Keys(ctx context.Context, e source.Entity, after wire.Key, limit int) ([]wire.Key, error) {
	from := ""
	if after != nil {
		from = after.String()
	}
	names, err := s.view.Keys(ctx, e.Name, from, limit)
	keys := make([]wire.Key, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		keys[i], err = wire.ParseKey(names[i])
	}
	return keys, err
}

// Lookup finds nothing, as a relayed entity watches no table.
func (snapshot) Lookup(context.Context, source.Entity, string, []source.Change, int) ([]wire.Key, error) {
	return nil, nil
}
