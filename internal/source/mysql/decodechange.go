package mysql

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// ownChanges follows ownRows, for the rows of an entity's own table.
func ownChanges(e source.Entity) func(context.Context, rowChange) ([]source.Change, error) {
	return func(_ context.Context, row rowChange) (changes []source.Change, err error) {
		oldKey, oldKnown := row.old.key(e.Schema.Key)
		newKey, newKnown := row.new.key(e.Schema.Key)
		if !oldKnown || !newKnown {
			return []source.Change{everyRecord(e)}, nil
		}
		if oldKey != nil {
			// Rereading the entity would not bring back old values that the session left out of the log.
			old, _ := row.old.texts(e.Content)
			changes = append(changes, source.Change{Entity: e.Name, Op: source.Delete, Key: oldKey, Old: old})
		}
		switch {
		case newKey == nil:
		case slices.Equal(oldKey, newKey):
			changes[0].Op = updateOp(e, row)
		default:
			changes = append(changes, source.Change{Entity: e.Name, Op: source.Insert, Key: newKey})
		}
		return changes, nil
	}
}

// updateOp counts a critical column as changed unless the log shows that it is not.
// The hub itself compares critical columns that come from a join.
func updateOp(e source.Entity, row rowChange) source.Op {
	for _, name := range e.Critical {
		if row.old.shape.column(name) == nil {
			continue
		}
		differs, known := row.differs([]string{name})
		if differs || !known {
			return source.Critical
		}
	}
	return source.Update
}

// watchedNames returns the columns whose values a watch needs, as Lookup names them.
func watchedNames(w config.Watch) []string {
	names := slices.Clone(w.Key)
	if w.Keys != "" {
		names = source.MySQL.Parameters(w.Keys)
	}
	for i, name := range names {
		names[i] = strings.ToLower(name)
	}
	return names
}

// watchChanges follows watchRows, for the rows of a watched table.
func watchChanges(e source.Entity, w config.Watch) func(context.Context, rowChange) ([]source.Change, error) {
	names := watchedNames(w)
	return func(_ context.Context, row rowChange) ([]source.Change, error) {
		images := map[string]map[string]*string{}
		for side, image := range map[string]logRow{"old": row.old, "new": row.new} {
			if image.absent() {
				continue
			}
			texts, known := image.texts(names)
			if !known {
				return []source.Change{everyRecord(e)}, nil
			}
			images[side] = texts
		}
		values, err := json.Marshal(images, json.Deterministic(true))
		return []source.Change{{Entity: e.Name, Op: row.op, Table: w.Table, Values: string(values)}}, err
	}
}

// isAcknowledgement reports whether an update is the hub's, which turns an rversion odd. The rversion trigger makes the
// value even in every other update.
func (t *loggedTable) isAcknowledgement(row rowChange) bool {
	return row.op == source.Update && slices.ContainsFunc(t.rversions, func(name string) bool {
		before, hadValue := row.old.integer(name)
		after, hasValue := row.new.integer(name)
		return hadValue && hasValue && before%2 == 0 && after == before+1
	})
}

func (r logRow) integer(name string) (n int64, ok bool) {
	text, _ := r.text(name)
	if text == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(*text, 10, 64)
	return n, err == nil
}

// key returns nil for an absent row, and for one with NULL in its key, which is not a record.
func (r logRow) key(names []string) (key wire.Key, known bool) {
	if r.absent() {
		return nil, true
	}
	key = make(wire.Key, len(names))
	for i, name := range names {
		text, known := r.text(name)
		if text == nil {
			return nil, known
		}
		key[i] = *text
	}
	return key, true
}

// texts returns the wire text of all the named columns, or of none.
func (r logRow) texts(names []string) (texts map[string]*string, known bool) {
	if len(names) == 0 {
		return nil, true
	}
	texts = make(map[string]*string, len(names))
	for _, name := range names {
		texts[name], known = r.text(name)
		if !known {
			return nil, false
		}
	}
	return texts, true
}
