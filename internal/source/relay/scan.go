package relay

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// position encodes the sequence number of the last row taken, in decimal.
func position(sequence int64) source.Position { return strconv.AppendInt(nil, sequence, 10) }

func sequenceOf(p source.Position) (int64, error) {
	sequence, err := strconv.ParseInt(string(p), 10, 64)
	if err != nil { // the position is from when the hub's source was a database
		return 0, source.ErrRewound
	}
	return sequence, nil
}

// Origin is the start of the copy.
func (*Relay) Origin(context.Context) (source.Position, error) { return position(0), nil }

// Backlog counts the copy's rows past a position.
func (r *Relay) Backlog(ctx context.Context, after source.Position, limit int) (source.Backlog, error) {
	sequence, err := sequenceOf(after)
	if err != nil {
		return source.Backlog{}, err
	}
	changes, oldest, err := r.mirror.Backlog(ctx, sequence, limit)
	return source.Backlog{Changes: changes, Oldest: oldest}, err
}

// Scan takes the copy's rows past a position as changes.
func (r *Relay) Scan(
	ctx context.Context, entities []source.Entity, after source.Position, limit int, read func(source.Changes, source.Snapshot) error,
) (source.Position, error) {
	sequence, err := sequenceOf(after)
	if err != nil {
		return nil, err
	}
	published := make(map[string]wire.Schema, len(entities))
	for _, e := range entities {
		published[e.Name] = e.Schema
	}
	err = r.mirror.View(ctx, func(v store.MirrorView) error {
		rows, all, err := v.Changed(ctx, sequence, limit)
		if err != nil {
			return err
		}
		changes := source.Changes{List: make([]source.Change, len(rows)), Drained: all}
		for i, row := range rows {
			changes.List[i], err = changeOf(row)
			if err != nil {
				return err
			}
			shape, known := published[row.Entity]
			if known && row.Old != nil && row.Schema != shape.ID {
				changes.List[i].Old = r.renameOld(ctx, changes.List[i].Old, row.Schema, shape)
			}
		}
		if len(rows) > 0 {
			changes.Oldest = rows[0].ChangedAt
			sequence = rows[len(rows)-1].Sequence
		}
		return read(changes, snapshot{relay: r, view: v})
	})
	return position(sequence), err
}

func changeOf(row store.MirrorRow) (source.Change, error) {
	key, err := wire.ParseKey(row.Key)
	if err != nil {
		return source.Change{}, err
	}
	op := source.Op(strconv.Itoa(row.Type)[0] - '0') // a type's first digit is its operation
	c := source.Change{Entity: row.Entity, Op: op, Key: key}
	if row.Data != nil {
		c.Event = &source.Event{Scope: string(row.Scope), Data: string(row.Data), At: row.ChangedAt}
		if row.Expires != nil {
			c.Event.Expires = *row.Expires
		}
	}
	if row.Old == nil {
		return c, nil
	}
	c.Old, err = oldValues(row.Old)
	return c, err
}

// oldValues returns the members of a JSON object as a source gives old values: as text, with nil for NULL.
func oldValues(object []byte) (map[string]*string, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	old := make(map[string]*string, len(members))
	for name, value := range members {
		switch value.Kind() {
		case 'n':
			old[name] = nil
		case '"':
			text, _ := jsontext.AppendUnquote(nil, value) // the decoder has accepted it
			old[name] = new(string(text))
		default:
			old[name] = new(string(value))
		}
	}
	return old, nil
}

// MarkNotified frees the removals and events up to a position for Archive.
func (r *Relay) MarkNotified(ctx context.Context, _ int64, upTo source.Position) error {
	sequence, err := sequenceOf(upTo)
	if errors.Is(err, source.ErrRewound) {
		return nil // the position is not in the copy, so there is nothing to free
	}
	return r.mirror.SetNotified(ctx, sequence)
}

// Archive deletes published removals and events: their archive is at the first hub.
func (r *Relay) Archive(ctx context.Context, _ time.Time, limit int) (int, error) {
	return r.mirror.Prune(ctx, limit)
}

// Prune deletes nothing, since a relay keeps no archive.
func (*Relay) Prune(context.Context, time.Time, int) (int, error) { return 0, nil }

// History returns nothing: only the first hub of a chain has the changes.
func (*Relay) History(context.Context, source.Entity, wire.Key, int) ([]source.Trace, error) {
	return nil, nil
}

// Acknowledge is never asked for, as no relayed entity has an rversion of its own.
func (*Relay) Acknowledge(context.Context, source.Entity, []source.Receipt) ([]source.Receipt, error) {
	return nil, nil
}
