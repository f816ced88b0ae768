package console

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const (
	sampleRecords = 3  // of each entity
	samplePages   = 10 // of another hub's feed that are searched for a key
)

// preview changes nothing.
func (v *visit) preview(p *editPage, file *config.File) error {
	if p.Kind == config.EntityItem {
		def := file.Hub.Entities[slices.IndexFunc(file.Hub.Entities, func(e config.Entity) bool { return e.Name == p.Name })]
		e, err := admin.Describe(v.ctx, v.now, def)
		if p.Sample = &e; err == nil && !e.Events {
			p.Records, err = v.readSource(e, parseKey(p.SampleKey))
		}
		return err
	}
	err := v.now.With(p.subscriberIn(file), func(e *writer.Engine) (err error) {
		p.Trials, err = v.try(e, parseKey(p.SampleKey))
		return err
	})
	if faults, ok := errors.AsType[writer.RuleErrors](err); ok {
		located := new(config.Error)
		for _, fault := range faults {
			located.Problems = append(located.Problems, file.Locate(fmt.Sprintf("subscribers.%s.rules[%d]", p.Name, fault.Index), fault.Err.Error()))
		}
		return located
	}
	return err
}

// try runs a subscriber's rules on the first records of each entity, or on those with a key.
func (v *visit) try(e *writer.Engine, key wire.Key) ([]writer.Trial, error) {
	hub, err := e.Feed.Hub(v.ctx)
	if err != nil {
		return nil, err
	}
	if _, err := e.Try(v.ctx, hub, nil); err != nil { // faults in the rules come before those in reading
		return nil, err
	}
	var messages []wire.Message
	for _, entity := range e.Reads().Entities {
		var found []wire.Message
		if key != nil && e.Def.Feed == "" {
			found, err = v.lookUp(entity, key, e.Def.Scope)
		} else {
			found, err = v.sample(e.Feed, wire.View{Scope: e.Def.Scope, Entities: []string{entity}, PastEvents: true}, key)
		}
		if err != nil {
			return nil, err
		}
		messages = append(messages, found...)
	}
	return e.Try(v.ctx, hub, messages)
}

// lookUp returns a record of the site's own hub as a load would send it.
func (v *visit) lookUp(entity string, key wire.Key, within wire.Scope) ([]wire.Message, error) {
	e, err := v.entity(entity)
	if err != nil {
		return nil, err
	}
	records, err := v.now.Store.Records().Get(v.ctx, e.ID, key, within)
	if len(records) == 0 {
		return nil, err
	}
	r := records[0]
	entry := wire.Entry{Op: r.Op, Type: r.Type, Key: key, Version: r.Version, Data: r.Data}
	if r.Ref != "" {
		var body wire.Body
		body, err = v.now.Feed.Large(v.ctx, r.Ref)
		entry.Data = body.Data
	}
	return []wire.Message{{Header: wire.Header{Batch: r.Version, Entity: entity, Scope: r.Scope, Schema: r.Schema}, Entries: []wire.Entry{entry}}}, err
}

// sample reads the start of a load. A feed has no look-up by key.
func (v *visit) sample(feed client.Feed, view wire.View, key wire.Key) (messages []wire.Message, err error) {
	q, wanted := wire.Query{View: view, Limit: sampleRecords}, sampleRecords
	if key != nil {
		q.Limit, wanted = 0, 1
	}
	for range samplePages {
		page, err := client.Fetch(v.ctx, feed, q)
		if err != nil {
			return nil, err
		}
		for _, m := range page.Messages {
			m.Entries = slices.DeleteFunc(m.Entries, func(e wire.Entry) bool { return e.Op.Removes() || key != nil && !slices.Equal(e.Key, key) })
			m.Entries = m.Entries[:min(len(m.Entries), wanted)]
			messages, wanted = append(messages, m), wanted-len(m.Entries)
		}
		if q.Cursor = page.Cursor; wanted == 0 || !page.Loading {
			break
		}
	}
	return messages, nil
}
