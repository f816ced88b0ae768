package console

import (
	"slices"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
)

// triedRecords is how many published records a grid is tried on. It shows fewer, those that fail first.
const triedRecords = 50

// gridRecords returns real records in the order of the schema's columns: the first ones, or the one with a key.
func (m mapper) gridRecords(def config.Subscriber, schema wire.Schema, key wire.Key) ([][]wire.Value, error) {
	switch {
	case schema.Events:
		return nil, nil
	case m.readsSource(def):
		return m.sourceRecords(schema.Entity, key)
	}
	messages, err := m.publishedRecords(def, schema.Entity, key)
	if err != nil {
		return nil, err
	}
	var records [][]wire.Value
	for _, message := range messages {
		for _, entry := range message.Entries {
			if entry.Op.Removes() || len(entry.Data) == 0 {
				continue
			}
			values, err := schema.Values(entry.Data)
			if err != nil {
				return nil, err
			}
			records = append(records, values)
		}
	}
	return records[:min(len(records), triedRecords)], nil
}

func (m mapper) publishedRecords(def config.Subscriber, entity string, key wire.Key) ([]wire.Message, error) {
	view := wire.View{Scope: def.Scope, Entities: []string{entity}}
	switch {
	case key != nil && def.Feed == "":
		return m.lookUp(entity, key, def.Scope)
	case key != nil:
		return m.sample(m.current.FeedOf(def), view, key)
	}
	page, err := client.Fetch(m.ctx, m.current.FeedOf(def), wire.Query{View: view, Limit: triedRecords})
	return page.Messages, err
}

func (m mapper) sourceRecords(entity string, key wire.Key) (records [][]wire.Value, err error) {
	defs := m.current.Revision.Hub.Entities
	e, err := admin.Describe(m.ctx, m.current, defs[slices.IndexFunc(defs, func(e config.Entity) bool { return e.Name == entity })])
	if err != nil {
		return nil, err
	}
	samples, err := m.readSource(e, key)
	for _, sample := range samples {
		records = append(records, sample.whole)
	}
	return records, err
}
