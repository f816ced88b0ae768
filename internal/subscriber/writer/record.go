package writer

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// record is one record or event on its way through a step.
type record struct {
	entity  string
	key     wire.Key
	keyText string // key.String()
	schema  string // the id of the schema that data follows
	data    jsontext.Value
	event   bool // nothing supersedes or removes an event, so it has a ledger entry only while it is parked
	expires time.Time

	stored      recordState // what the ledger had before the step
	incoming    recordState // what the step will store
	parkedSince time.Time   // set if the step retries a parked record
	retriedFrom parkedList  // the list that addParked found it in
	swept       bool        // a sweep removes it, and leaves no tombstone
	inserted    bool        // its only entry is an insert
	rekeyed     bool        // its row keys were normalized, so stored may differ from the ledger's entry

	rows    []row    // what the rules made of it
	refusal *Refusal // set if it is to be parked

	published []string // as in schemaRules

	references []target.Reference // of the rows that the target refused
	awaited    []string           // the link ids that a retried record was waiting for
	links      parkedLinks        // what the step will store, if it parks the record
}

// recordID identifies a record within a subscriber.
type recordID struct{ entity, key string }

func (rec *record) id() recordID { return recordID{entity: rec.entity, key: rec.keyText} }

// row is what one rule made of a record.
type row struct {
	rule   *rule.Rule
	table  *table
	values []wire.Value
	ref    rowRef
}

// recordSet keeps the latest state of each record, in the order in which the records were first added.
type recordSet struct {
	list  []*record
	index map[recordID]*record
}

func (set *recordSet) add(rec record) {
	if set.index == nil {
		set.index = map[recordID]*record{}
	}
	rec.keyText = rec.key.String()
	existing := set.index[rec.id()]
	if existing == nil {
		set.index[rec.id()] = &rec
		set.list = append(set.list, &rec)
		return
	}
	if existing.incoming.supersededBy(rec.incoming) {
		*existing = rec
	}
	existing.inserted = false // a transfer between scopes is a removal and an insert
}

func (set *recordSet) addMessages(p *plan, generation int, messages []wire.Message) {
	if set.index == nil {
		entries := 0
		for _, m := range messages {
			entries += len(m.Entries)
		}
		set.index = make(map[recordID]*record, entries)
		set.list = make([]*record, 0, entries)
	}
	for _, m := range messages {
		if p.rules[m.Entity] == nil {
			continue
		}
		for _, e := range m.Entries {
			set.add(record{entity: m.Entity, key: e.Key, schema: m.Schema, data: e.Data, event: e.Op == wire.Event, expires: e.Expires,
				inserted: e.Op == wire.Insert,
				incoming: recordState{generation: generation, version: e.Version, removed: e.Op.Removes(), scope: m.Scope}})
		}
	}
}

// readRecordStates sets each record's stored state from the ledger.
func readRecordStates(ctx context.Context, tx target.Tx, list []*record) error {
	byEntity := map[string][]*record{}
	for _, rec := range list {
		byEntity[rec.entity] = append(byEntity[rec.entity], rec)
	}
	for entity, list := range byEntity {
		keys := make([]string, len(list))
		for i, rec := range list {
			keys[i] = rec.keyText
		}
		entries, err := tx.LedgerEntries(ctx, recordNamespace(entity), keys)
		if err != nil {
			return err
		}
		for i, entry := range entries {
			list[i].stored, err = decodeRecordState(entry)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// applyRules sets each record's rows, or its refusal if the rules fail on it.
func (e *Engine) applyRules(ctx context.Context, p *plan, list []*record) error {
	var s *schemaRules
	var earlierKey error // of s
	for _, rec := range list {
		if rec.incoming.removed || rec.expired() {
			continue
		}
		if s == nil || s.schema.ID != rec.schema {
			var err error
			s, err = e.rulesForSchema(ctx, p, rec.entity, rec.schema)
			if err != nil {
				return err
			}
			earlierKey = s.checkEarlierKey(p.rules[rec.entity])
		}
		if earlierKey != nil {
			rec.refusal = &Refusal{Reason: earlierKey.Error()}
			continue
		}
		rec.applyRules(s, p.rules[rec.entity])
	}
	return nil
}

func (rec *record) expired() bool { return !rec.expires.IsZero() && time.Now().After(rec.expires) }

// values returns the record as rules see it.
func (rec *record) values(schema wire.Schema) ([]wire.Value, error) {
	if schema.Events {
		return valuesOf(wire.Key{rec.key[0], string(rec.incoming.scope), string(rec.data)}), nil
	}
	return schema.Values(rec.data)
}

func (rec *record) applyRules(s *schemaRules, bound []boundRule) {
	rec.published = s.published
	values, err := rec.values(s.schema)
	err = errors.Join(s.mismatch, err)
	if err != nil {
		rec.refusal = &Refusal{Reason: err.Error()}
		return
	}
	values = append(values, make([]wire.Value, max(s.width-len(values), 0))...)
	for i, r := range s.rules {
		rows, err := r.Rows(values)
		if err != nil {
			rec.rows = nil
			rec.refusal = &Refusal{Table: r.Table.Name, Reason: err.Error()}
			if fault, ok := errors.AsType[*rule.Error](err); ok {
				rec.refusal.Column = fault.Column
				rec.refusal.Reason = fault.Reason
			}
			return
		}
		for _, values := range rows {
			t := bound[i].table
			ref := rowRef{table: t.id}
			if !r.SameKey {
				ref.key = sqltarget.KeyOf(values[:r.KeyLen]).String()
			}
			if ref.key == rec.keyText {
				ref.key = ""
			}
			rec.rows = append(rec.rows, row{rule: r, table: t, values: values, ref: ref})
		}
	}
}

// rowKeyText returns the key of one of the record's rows, as text.
func (rec *record) rowKeyText(o rowRef) string {
	if o.key == "" {
		return rec.keyText
	}
	return o.key
}

func valuesOf(key wire.Key) []wire.Value {
	values := make([]wire.Value, len(key))
	for i, part := range key {
		values[i] = wire.Value{Text: part, Valid: true}
	}
	return values
}
