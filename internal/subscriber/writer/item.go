package writer

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// item is one record's part in a step.
type item struct {
	entity  string
	key     wire.Key
	name    string // the key's text
	schema  string
	data    jsontext.Value
	event   bool // nothing supersedes or removes it, so it needs no mark unless it is parked
	expires time.Time

	old, new    mark
	parkedSince time.Time // when it comes from the parked records
	swept       bool      // once it is removed, nothing need be remembered

	rows    []row
	refusal *Refusal
}

// row is what one rule made of a record.
type row struct {
	rule   *rule.Rule
	table  *table
	values []wire.Value
	output output
}

// items holds the winning state of each record, in the order of first mention.
type items struct {
	list  []*item
	index map[[2]string]*item
}

func (is *items) add(it item) {
	if is.index == nil {
		is.index = map[[2]string]*item{}
	}
	it.name = it.key.String()
	switch held := is.index[[2]string{it.entity, it.name}]; {
	case held == nil:
		is.index[[2]string{it.entity, it.name}], is.list = &it, append(is.list, &it)
	case held.new.supersededBy(it.new):
		*held = it
	}
}

func (is *items) addMessages(p *plan, generation int, messages []wire.Message) {
	if is.index == nil {
		entries := 0
		for _, m := range messages {
			entries += len(m.Entries)
		}
		is.index = make(map[[2]string]*item, entries)
	}
	for _, m := range messages {
		if p.rules[m.Entity] == nil {
			continue
		}
		for _, e := range m.Entries {
			is.add(item{entity: m.Entity, key: e.Key, schema: m.Schema, data: e.Data, event: e.Op == wire.Event, expires: e.Expires,
				new: mark{generation: generation, version: e.Version, removed: e.Op.Removes(), scope: m.Scope}})
		}
	}
}

// readMarks fills in what the ledger says of each item.
func readMarks(ctx context.Context, tx target.Tx, list []*item) error {
	byEntity := map[string][]*item{}
	for _, it := range list {
		byEntity[it.entity] = append(byEntity[it.entity], it)
	}
	for entity, list := range byEntity {
		keys := make([]string, len(list))
		for i, it := range list {
			keys[i] = it.name
		}
		notes, err := tx.Notes(ctx, markBook(entity), keys)
		for i := 0; i < len(notes) && err == nil; i++ {
			list[i].old, err = decodeMark(notes[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// produce runs the rules on each item. A record that they cannot take gets a refusal.
func (e *Engine) produce(ctx context.Context, p *plan, list []*item) error {
	var s *shape
	for _, it := range list {
		if it.new.removed || it.expired() {
			continue
		}
		if s == nil || s.schema.ID != it.schema {
			var err error
			if s, err = e.shape(ctx, p, it.entity, it.schema); err != nil {
				return err
			}
		}
		it.produce(s, p.rules[it.entity])
	}
	return nil
}

func (it *item) expired() bool { return !it.expires.IsZero() && time.Now().After(it.expires) }

// values returns the record as rules see it.
func (it *item) values(schema wire.Schema) ([]wire.Value, error) {
	if schema.Events {
		return valuesOf(wire.Key{it.key[0], string(it.new.scope), string(it.data)}), nil
	}
	return schema.Values(it.data)
}

func (it *item) produce(s *shape, routes []route) {
	values, err := it.values(s.schema)
	if err = errors.Join(s.unfit, err); err != nil {
		it.refusal = &Refusal{Reason: err.Error()}
		return
	}
	for i, r := range s.rules {
		rows, err := r.Rows(values)
		if err != nil {
			it.rows, it.refusal = nil, &Refusal{Table: r.Table.Name, Reason: err.Error()}
			if fault, ok := errors.AsType[*rule.Error](err); ok {
				it.refusal.Column, it.refusal.Reason = fault.Column, fault.Reason
			}
			return
		}
		for _, values := range rows {
			t := routes[i].table
			o := output{table: t.id}
			if !r.SameKey {
				o.key = keyOf(values[:r.KeyLen]).String()
			}
			if o.key == it.name {
				o.key = ""
			}
			it.rows = append(it.rows, row{r, t, values, o})
		}
	}
}

// rowName returns the text of the key of a row that the item produced.
func (it *item) rowName(o output) string {
	if o.key == "" {
		return it.name
	}
	return o.key
}

func keyOf(values []wire.Value) wire.Key {
	key := make(wire.Key, len(values))
	for i, v := range values {
		key[i] = v.Text
	}
	return key
}

func valuesOf(key wire.Key) []wire.Value {
	values := make([]wire.Value, len(key))
	for i, part := range key {
		values[i] = wire.Value{Text: part, Valid: true}
	}
	return values
}
