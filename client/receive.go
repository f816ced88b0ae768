package client

import (
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/seal"
	"github.com/tidings/tidings/client/wire"
)

// errForeign marks a payload that is well formed, and has no business on its topic.
var errForeign = errors.New("foreign")

// reader tells what a payload is, by one description of the hub. It never changes.
type reader struct {
	hub    wire.Hub
	view   wire.View // with its defaults filled in
	open   bool      // the view includes entities that the hub has yet to add
	opener *seal.Opener
}

func newReader(hub wire.Hub, view wire.View) *reader {
	r := &reader{hub: hub, view: view, open: hub.AllEntities && len(view.Entities) == 0}
	if view.Scope == "" {
		r.view.Scope = hub.Scope
	}
	if len(view.Entities) == 0 {
		r.view.Entities = nil
		for _, schema := range hub.Schemas {
			r.view.Entities = append(r.view.Entities, schema.Entity)
		}
	}
	if hub.Topics.Sealed {
		if r.opener = (&seal.Opener{Scope: hub.Scope}); hub.Keys != nil {
			r.opener.Keys = *hub.Keys
		}
	}
	return r
}

// filters returns the topics to subscribe to, none for a grant that has none.
func (r *reader) filters() []string {
	if r.hub.PullOnly {
		return nil
	}
	filters := []string{r.hub.Topics.Marker(r.view.Scope)}
	for _, entity := range r.view.Entities {
		filters = append(filters, r.hub.Topics.Filter(entity, r.view.Scope))
	}
	return filters
}

func (r *reader) generation() string {
	if r.opener == nil {
		return ""
	}
	return r.opener.Keys.Generation
}

func (r *reader) marker(payload []byte) (m wire.Marker, err error) {
	if r.opener != nil {
		m, err = r.opener.Verify(payload)
	} else {
		m, err = wire.ParseMarker(payload)
	}
	if err == nil && (m.Hub != r.hub.Name || m.Scope != r.view.Scope) {
		err = errForeign
	}
	return m, err
}

// message fails with seal.ErrNoKey for a neighbour's message on a shared topic.
func (r *reader) message(topic string, payload []byte) (part, error) {
	if r.opener == nil {
		m, err := wire.ParseMessage(payload)
		if err != nil {
			if _, unsealed := seal.ParseEnvelope(payload); unsealed == nil {
				err = seal.ErrGeneration
			}
		} else if !r.belongs(topic, m.Header) || !r.view.Scope.Contains(m.Scope) {
			err = errForeign
		}
		return part{Message: m}, err
	}
	e, err := seal.ParseEnvelope(payload)
	switch {
	case err != nil:
		return part{}, err
	case !r.belongs(topic, e.Header):
		return part{}, errForeign
	case !r.view.Scope.Contains(e.Scope):
		return part{}, seal.ErrNoKey
	}
	m, err := r.opener.Open(e)
	return part{m, sha256.Sum256(payload)}, err
}

func (r *reader) belongs(topic string, h wire.Header) bool {
	return h.Hub == r.hub.Name && h.BatchID != "" && topic == r.hub.Topics.Messages(h.Entity, h.Scope) && slices.Contains(r.view.Entities, h.Entity)
}

// proves reports whether a batch's messages, in order, are all that its marker counts in the view.
func (r *reader) proves(marker *wire.Marker, parts []part) bool {
	sums := map[string][]seal.Sum{}
	for _, p := range parts {
		sums[p.Entity] = append(sums[p.Entity], p.sum)
	}
	for entity := range marker.Messages {
		if r.open && !slices.Contains(r.view.Entities, entity) {
			return false
		}
	}
	for _, entity := range r.view.Entities {
		its := sums[entity]
		if len(its) != marker.Messages[entity] || r.opener != nil && len(its) > 0 && !slices.Equal(seal.Digest(its), marker.Digests[entity]) {
			return false
		}
	}
	return true
}
