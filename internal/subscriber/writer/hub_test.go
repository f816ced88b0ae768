package writer_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// record is a row of either entity. The model keeps each for as long as it has a scope.
type record struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Seat  int    `json:"seat"`
	Clubs string `json:"clubs"` // a JSON array

	entity string
	scopes []wire.Scope

	data   []byte // if set, it takes the place of the fields
	schema string // of data
}

func pupil(id int, name string, seat int) record {
	return record{ID: id, Name: name, Seat: seat, Clubs: "[]", entity: "pupil", scopes: []wire.Scope{"a"}}
}

func card(id int, name string, seat int) record {
	r := pupil(id, name, seat)
	r.entity = "card"
	return r
}

func (r record) deleted() record {
	r.scopes = nil
	return r
}

func (r record) name() string { return fmt.Sprintf("%s/%06d", r.entity, r.ID) }

func schemaOf(entity string, more ...wire.Column) wire.Schema {
	return wire.Schema{Entity: entity, Engine: "postgres", Key: []string{"id"}, Columns: append([]wire.Column{
		{Name: "id", Kind: wire.Int, Type: "integer"}, {Name: "name", Kind: wire.Text, Type: "text"},
		{Name: "seat", Kind: wire.Int, Type: "integer"}, {Name: "clubs", Kind: wire.JSON, Type: "jsonb"},
	}, more...)}.Identified()
}

// hub is a feed in memory. Like the real one it sends the log before current records, and no
// tombstone in a first load.
type hub struct {
	epoch    int
	log      [][]wire.Message // batch n is at n-1
	records  map[string]record
	versions map[string]int64
	schemas  map[string]wire.Schema // by entity
	shapes   map[string]wire.Schema // by id, earlier ones too
	pageSize int
}

// hubs keeps their epochs apart, through any number of restores that a test makes.
var hubs atomic.Int64

func newHub() *hub {
	h := &hub{records: map[string]record{}, versions: map[string]int64{}, schemas: map[string]wire.Schema{},
		shapes: map[string]wire.Schema{}, pageSize: 1000}
	h.epoch = int(hubs.Add(1000))
	h.reshape(schemaOf("pupil"))
	h.reshape(schemaOf("card"))
	return h
}

func (h *hub) reshape(s wire.Schema) { h.schemas[s.Entity], h.shapes[s.ID] = s, s }

func (h *hub) head() int64 { return int64(len(h.log)) }

// commit makes one batch, in which a record's last state counts.
func (h *hub) commit(changes ...record) []wire.Message {
	var messages []wire.Message
	batch, done := h.head()+1, map[string]bool{}
	for _, r := range slices.Backward(changes) {
		if done[r.name()] {
			continue
		}
		done[r.name()] = true
		for _, scope := range h.records[r.name()].scopes {
			if !slices.Contains(r.scopes, scope) {
				messages = append(messages, h.message(r, scope, wire.Leave, batch, batch))
			}
		}
		for _, scope := range r.scopes {
			op := wire.Insert
			if slices.Contains(h.records[r.name()].scopes, scope) {
				op = wire.Update
			}
			messages = append(messages, h.message(r, scope, op, batch, batch))
		}
		h.records[r.name()] = r
		h.versions[r.name()] = batch
		if r.scopes == nil {
			delete(h.records, r.name())
		}
	}
	for i := range messages {
		messages[i].BatchID = fmt.Sprint("b", batch)
		messages[i].Part = i + 1
	}
	h.log = append(h.log, messages)
	return messages
}

// restore starts another history, whose versions begin again.
func (h *hub) restore(records ...record) {
	h.epoch++
	h.log = nil
	h.records = map[string]record{}
	h.commit(records...)
}

func (h *hub) message(r record, scope wire.Scope, op wire.Op, version, batch int64) wire.Message {
	entry := wire.Entry{Op: op, Key: wire.Key{strconv.Itoa(r.ID)}, Version: version}
	if !op.Removes() {
		entry.Data, _ = json.Marshal(r)
	}
	if !op.Removes() && r.data != nil {
		entry.Data = r.data
	}
	return wire.Message{Entries: []wire.Entry{entry}, Header: wire.Header{
		V: wire.Version, Hub: "edu", Epoch: strconv.Itoa(h.epoch), Batch: batch, Entity: r.entity, Scope: scope,
		Schema: cmp.Or(r.schema, h.schemas[r.entity].ID),
	}}
}

// all returns an entity's records in the order of their ids.
func (h *hub) all(entity string) (list []record) {
	for _, name := range slices.Sorted(maps.Keys(h.records)) {
		if h.records[name].entity == entity {
			list = append(list, h.records[name])
		}
	}
	return list
}

func (h *hub) Hub(context.Context) (wire.Hub, error) {
	return wire.Hub{Name: "edu", Epoch: strconv.Itoa(h.epoch), Schemas: slices.Collect(maps.Values(h.schemas))}, nil
}

func (h *hub) Schema(_ context.Context, id string) (wire.Schema, error) { return h.shapes[id], nil }

func (h *hub) Large(context.Context, string) (wire.Body, error) { return wire.Body{}, wire.ErrNotFound }

func (h *hub) Barrier(context.Context, wire.View) (wire.Barrier, error) {
	return wire.Barrier{Batch: h.head()}, nil
}

func (h *hub) State(context.Context, wire.View) (wire.State, error) { return wire.State{}, nil }

func (h *hub) Audit(_ context.Context, q wire.AuditQuery) (wire.Audit, error) {
	return wire.Audit{At: time.Now(), Fresh: !q.Latest}, nil
}

func (h *hub) Page(_ context.Context, q wire.Query) (page wire.Page, err error) {
	at := wire.Cursor{Epoch: strconv.Itoa(h.epoch), Batch: h.head(), Load: &wire.Load{}}
	if q.Cursor != "" {
		at, err = wire.ParseCursor(q.Cursor)
		if err != nil || at.Epoch != strconv.Itoa(h.epoch) {
			return page, wire.ErrGone
		}
	}
	send := func(m wire.Message) {
		if slices.Contains(q.Entities, m.Entity) {
			payload, _ := json.Marshal(m)
			page.Messages = append(page.Messages, payload)
		}
	}
	room := func() bool { return len(page.Messages) < min(h.pageSize, cmp.Or(q.Limit, h.pageSize)) }
	for ; at.Batch < h.head() && room(); at.Batch++ {
		for _, m := range h.log[at.Batch] {
			send(m)
			page.Made = time.Now()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.records)) {
		if at.Load == nil || !room() {
			break
		}
		if r := h.records[name]; name > at.Load.Key {
			for _, scope := range r.scopes {
				send(h.message(r, scope, wire.Insert, h.versions[name], h.head()))
			}
			at.Load.Key = name
		}
	}
	if room() {
		at.Load = nil
	}
	page.Cursor = at.String()
	page.Loading = at.Load != nil
	page.CaughtUp = at.Load == nil && at.Batch == h.head()
	return page, nil
}
