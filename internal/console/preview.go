package console

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const (
	sampleRecords = 3  // of each entity
	samplePages   = 10 // of another hub's feed that are searched for a key
)

// preview adds to the page what the edited entity would publish, or the edited subscriber would write. It changes no data.
func (req *request) preview(p *editPage, file *config.File) error {
	if err := req.confine(file); err != nil {
		return err
	}
	if p.Kind == config.EntityItem {
		def := file.Hub.Entities[slices.IndexFunc(file.Hub.Entities, func(e config.Entity) bool { return e.Name == p.Name })]
		e, err := admin.Describe(req.ctx, req.current, def)
		p.Sample = &e
		if err != nil || e.Events {
			return err
		}
		p.Records, err = req.readSource(e, parseKey(p.SampleKey))
		return err
	}
	err := req.current.With(p.subscriberIn(file), func(e *writer.Engine) (err error) {
		p.Trials, err = req.try(e, parseKey(p.SampleKey))
		return err
	})
	if faults, ok := errors.AsType[writer.RuleErrors](err); ok {
		located := new(config.Error)
		for _, fault := range faults {
			path := fmt.Sprintf("subscribers.%s.rules[%d]", p.Name, p.subscriberIn(file).DeclaredIndex(fault.Index))
			located.Problems = append(located.Problems, rule.Locate(file, path, fault.Err)...)
		}
		return located
	}
	return err
}

// try runs a subscriber's rules on the first records of each entity, or on those with a key.
func (req *request) try(e *writer.Engine, key wire.Key) ([]writer.Trial, error) {
	hub, err := e.Feed.Hub(req.ctx)
	if err != nil {
		return nil, err
	}
	// A run without records reports errors in the rules before any error in reading records.
	if _, err := e.Try(req.ctx, hub, nil); err != nil {
		return nil, err
	}
	var messages []wire.Message
	for _, entity := range e.Reads().Entities {
		var found []wire.Message
		if key != nil && e.Def.Feed == "" {
			found, err = req.lookUp(entity, key, e.Def.Scope)
		} else {
			found, err = req.sample(e.Feed, wire.View{Scope: e.Def.Scope, Entities: []string{entity}, PastEvents: true}, key)
		}
		if err != nil {
			return nil, err
		}
		messages = append(messages, found...)
	}
	return e.Try(req.ctx, hub, messages)
}

// lookUp returns a record of the site's own hub as a load would send it.
func (req *request) lookUp(entity string, key wire.Key, within wire.Scope) ([]wire.Message, error) {
	e, err := req.entity(entity)
	if err != nil {
		return nil, err
	}
	records, err := req.current.Store.Records().Get(req.ctx, e.ID, key, within)
	if len(records) == 0 {
		return nil, err
	}
	r := records[0]
	entry := wire.Entry{Op: r.Op, Type: r.Type, Key: key, Version: r.Version, Data: r.Data}
	if r.Ref != "" {
		var body wire.Body
		body, err = req.current.Feed.Large(req.ctx, r.Ref)
		entry.Data = body.Data
	}
	header := wire.Header{Batch: r.Version, Entity: entity, Scope: r.Scope, Schema: r.Schema}
	return []wire.Message{{Header: header, Entries: []wire.Entry{entry}}}, err
}

// sample reads the first records of a load. For a key it searches the first pages, since a feed has no look-up by key.
func (req *request) sample(feed client.Feed, view wire.View, key wire.Key) (messages []wire.Message, err error) {
	q := wire.Query{View: view, Limit: sampleRecords}
	wanted := sampleRecords
	if key != nil {
		q.Limit = 0
		wanted = 1
	}
	for range samplePages {
		page, err := client.Fetch(req.ctx, feed, q)
		if err != nil {
			return nil, err
		}
		for _, m := range page.Messages {
			m.Entries = slices.DeleteFunc(m.Entries, func(e wire.Entry) bool {
				return e.Op.Removes() || key != nil && !slices.Equal(e.Key, key)
			})
			m.Entries = m.Entries[:min(len(m.Entries), wanted)]
			messages = append(messages, m)
			wanted -= len(m.Entries)
		}
		q.Cursor = page.Cursor
		if wanted == 0 || !page.Loading {
			break
		}
	}
	return messages, nil
}
