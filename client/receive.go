package client

import (
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/seal"
	"github.com/tidings/tidings/client/wire"
)

// errForeign reports a well-formed payload that does not belong on its topic.
var errForeign = errors.New("foreign")

// reader parses and checks payloads against one description of the hub. It is immutable.
type reader struct {
	hub         wire.Hub
	view        wire.View // with its defaults filled in
	allEntities bool      // the view includes entities that the hub has yet to add
	opener      *seal.Opener
}

func newReader(hub wire.Hub, view wire.View) *reader {
	r := &reader{hub: hub, view: view, allEntities: hub.AllEntities && len(view.Entities) == 0}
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
		r.opener = &seal.Opener{Scope: hub.Scope}
		if hub.Keys != nil {
			r.opener.Keys = *hub.Keys
		}
	}
	return r
}

// filters returns the topics to subscribe to, or nil for a grant that may only read the feed.
func (r *reader) filters() []string {
	if r.hub.PullOnly {
		return nil
	}
	filters := []string{r.hub.Topics.Marker(r.view.Scope)}
	for _, entity := range r.view.Entities {
		filters = append(filters, r.hub.Topics.Filters(entity, r.view.Scope, slices.Contains(r.hub.Shared, entity))...)
	}
	return filters
}

func (r *reader) generation() string {
	if r.opener == nil {
		return ""
	}
	return r.opener.Keys.Generation
}

// marker parses a marker, and verifies its signature if the topics are sealed.
func (r *reader) marker(payload []byte) (wire.Marker, error) {
	parse := wire.ParseMarker
	if r.opener != nil {
		parse = r.opener.Verify
	}
	m, err := parse(payload)
	if err != nil {
		return wire.Marker{}, err
	}
	if m.Hub != r.hub.Name || m.Scope != r.view.Scope {
		return wire.Marker{}, errForeign
	}
	return m, nil
}

// message parses a message. It fails with seal.ErrNoKey for another scope's message on a shared topic.
func (r *reader) message(topic string, payload []byte) (part, error) {
	if r.opener != nil {
		return r.sealedMessage(topic, payload)
	}
	m, err := wire.ParseMessage(payload)
	if err != nil && isSealed(payload) {
		return part{}, seal.ErrGeneration // the hub may have begun to seal its topics
	}
	if err != nil {
		return part{}, err
	}
	if !r.belongs(topic, m.Header) || !r.inScope(m.Header) {
		return part{}, errForeign
	}
	return part{Message: m}, nil
}

func isSealed(payload []byte) bool {
	_, err := seal.ParseEnvelope(payload)
	return err == nil
}

func (r *reader) sealedMessage(topic string, payload []byte) (part, error) {
	e, err := seal.ParseEnvelope(payload)
	switch {
	case err != nil:
		return part{}, err
	case !r.belongs(topic, e.Header):
		return part{}, errForeign
	case !r.inScope(e.Header):
		return part{}, seal.ErrNoKey
	}
	m, err := r.opener.Open(e)
	return part{Message: m, sum: sha256.Sum256(payload)}, err
}

// inScope reports whether a message is at or below the view's scope, or is shared from above it.
func (r *reader) inScope(h wire.Header) bool {
	return r.view.Scope.Contains(h.Scope) || h.Scope.Contains(r.view.Scope) && slices.Contains(r.hub.Shared, h.Entity)
}

func (r *reader) belongs(topic string, h wire.Header) bool {
	return h.Hub == r.hub.Name && h.BatchID != "" && topic == r.hub.Topics.Messages(h.Entity, h.Scope) &&
		slices.Contains(r.view.Entities, h.Entity)
}

// proves reports whether a batch's messages, in order, are all that its marker counts in the view.
func (r *reader) proves(marker *wire.Marker, parts []part) bool {
	sums := map[string][]seal.Sum{}
	for _, p := range parts {
		sums[p.Entity] = append(sums[p.Entity], p.sum)
	}
	for entity := range marker.Messages {
		if r.allEntities && !slices.Contains(r.view.Entities, entity) {
			return false
		}
	}
	for _, entity := range r.view.Entities {
		received := sums[entity]
		if len(received) != marker.Messages[entity] {
			return false
		}
		if r.opener != nil && len(received) > 0 && !slices.Equal(seal.Digest(received), marker.Digests[entity]) {
			return false
		}
	}
	return true
}
