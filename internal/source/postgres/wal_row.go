package postgres

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pglogrepl"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// walRow is one insert, update or delete. An update has no old tuple if it leaves the replica identity as it was.
type walRow struct {
	relation           *walRelation
	op                 source.Op
	oldTuple, newTuple *pglogrepl.TupleData
}

// walValue is a column's text. The zero value stands for one that the log does not tell.
type walValue struct {
	known, null bool
	text        string
}

func (v walValue) pointer() *string {
	if v.null {
		return nil
	}
	return &v.text
}

func valueAt(tuple *pglogrepl.TupleData, i int) walValue {
	if tuple == nil || i >= len(tuple.Columns) {
		return walValue{}
	}
	c := tuple.Columns[i]
	switch {
	case c.DataType == pglogrepl.TupleDataTypeNull:
		return walValue{known: true, null: true}
	case c.DataType == pglogrepl.TupleDataTypeText && utf8.Valid(c.Data):
		return walValue{known: true, text: string(c.Data)}
	}
	return walValue{}
}

// oldValue returns a column's value before the write. An old tuple has NULL in the columns that were not logged.
func (r walRow) oldValue(column string) walValue {
	i, sent := r.relation.positions[column]
	if !sent {
		return walValue{}
	}
	if r.oldTuple == nil && r.relation.inIdentity(i) {
		return valueAt(r.newTuple, i)
	}
	value := valueAt(r.oldTuple, i)
	if value.null && !r.relation.logsOldRow() {
		return walValue{}
	}
	return value
}

// newValue returns a column's value after the write.
func (r walRow) newValue(column string) walValue {
	i, sent := r.relation.positions[column]
	if !sent {
		return walValue{}
	}
	// An update that leaves a value in TOAST storage as it was does not send it again.
	if r.newTuple.Columns[i].DataType == pglogrepl.TupleDataTypeToast {
		return r.oldValue(column)
	}
	return valueAt(r.newTuple, i)
}

// isAcknowledgement reports whether the hub itself made this update. Where the application's triggers
// update rows in the hub's transaction, their rversion is even.
func (r walRow) isAcknowledgement(rversion string) bool {
	if rversion == "" || r.op != source.Update || !slices.Contains(r.relation.rversions, rversion) {
		return false
	}
	text := r.newValue(rversion).text
	return text != "" && strings.ContainsAny(text[len(text)-1:], "13579")
}

// walCapture is what one entity takes from a table's rows. It is the log's counterpart of tableCapture.
type walCapture struct {
	entity   source.Entity
	watched  string        // empty for the entity's own table
	identity []string      // the key, or the columns that a watch needs
	key      []wire.Column // of the entity's own table
}

func ownWALCapture(e source.Entity) walCapture {
	return walCapture{entity: e, identity: e.Schema.Key, key: keyColumns(e)}
}

func watchWALCapture(e source.Entity, w config.Watch) walCapture {
	return walCapture{entity: e, watched: w.Table, identity: slices.Concat(w.Key, source.Postgres.Parameters(w.Keys))}
}

// changes returns what a trigger would have noted of a row. If the log does not tell all of that, it is not sure.
func (c walCapture) changes(row walRow) (changes []source.Change, sure bool) {
	var before, after []walValue
	if row.op != source.Insert {
		before, sure = knownValues(c.identity, row.oldValue)
		if !sure {
			return nil, false
		}
	}
	if row.op != source.Delete {
		after, sure = knownValues(c.identity, row.newValue)
		if !sure {
			return nil, false
		}
	}
	inPlace := row.op == source.Update && slices.Equal(before, after)
	if row.op != source.Insert && c.names(before) {
		change := c.change(source.Delete, before)
		if inPlace {
			change.Op = c.updateOp(row)
		}
		change.Old, sure = c.oldContent(row)
		if !sure {
			return nil, false
		}
		changes = append(changes, change)
	}
	if row.op != source.Delete && !inPlace && c.names(after) {
		changes = append(changes, c.change(source.Insert, after))
	}
	return changes, true
}

func knownValues(columns []string, valueOf func(column string) walValue) (values []walValue, known bool) {
	values = make([]walValue, len(columns))
	for i, name := range columns {
		values[i] = valueOf(name)
		if !values[i].known {
			return nil, false
		}
	}
	return values, true
}

// names is false for a key with NULL in it, since such a row is not a record.
func (c walCapture) names(identity []walValue) bool {
	return c.watched != "" || !slices.ContainsFunc(identity, func(v walValue) bool { return v.null })
}

func (c walCapture) change(op source.Op, identity []walValue) source.Change {
	change := source.Change{Entity: c.entity.Name, Op: op, Table: c.watched}
	if c.watched == "" {
		change.Key = make(wire.Key, len(identity))
		for i, column := range c.key {
			change.Key[i] = wireText(column, identity[i].text)
		}
		return change
	}
	values := make(map[string]*string, len(identity))
	for i, name := range c.identity {
		values[name] = identity[i].pointer()
	}
	encoded, _ := json.Marshal(values, json.Deterministic(true)) // known values are valid UTF-8
	change.Values = string(encoded)
	return change
}

// updateOp tells a critical update from another. Where the log lacks a critical column, which may be generated
// or belong to another table, the hub finds its changes by comparing records.
func (c walCapture) updateOp(row walRow) source.Op {
	if c.watched != "" {
		return source.Update
	}
	for _, name := range c.entity.Critical {
		before, after := row.oldValue(name), row.newValue(name)
		if before.known && after.known && before != after {
			return source.Critical
		}
	}
	return source.Update
}

func (c walCapture) oldContent(row walRow) (old map[string]*string, known bool) {
	if c.watched != "" || len(c.entity.Content) == 0 {
		return nil, true
	}
	values, known := knownValues(c.entity.Content, row.oldValue)
	if !known {
		return nil, false
	}
	old = make(map[string]*string, len(values))
	for i, name := range c.entity.Content {
		if at := c.entity.Schema.Index(name); at >= 0 {
			values[i].text = wireText(c.entity.Schema.Columns[at], values[i].text)
			old[name] = values[i].pointer()
		}
	}
	return old, true
}
