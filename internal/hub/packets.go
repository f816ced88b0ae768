package hub

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/seal"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

// packets returns what the broker gets of a batch: its messages, then its markers.
func (c *Catalog) packets(messages []store.Message, markers []wire.Marker) ([]Packet, error) {
	topics := c.Topics()
	packets := make([]Packet, 0, len(messages)+len(markers))
	encode := func(m wire.Marker) ([]byte, error) { return json.Marshal(m) }
	if c.Sealer != nil {
		messages = c.seal(messages, markers)
		encode = c.Sealer.Sign
	}
	for _, m := range messages {
		packets = append(packets, Packet{Topic: topics.Messages(m.Entity, m.Scope), Payload: m.Body})
	}
	for _, m := range markers {
		payload, err := encode(m)
		if err != nil {
			return nil, err
		}
		packets = append(packets, Packet{Topic: topics.Marker(m.Scope), Payload: payload, Retained: true})
	}
	return packets, nil
}

// seal encrypts messages in place, and gives the markers their digests. A message that no longer fits is left
// out but stays counted, which sends its consumers to the feed.
func (c *Catalog) seal(messages []store.Message, markers []wire.Marker) []store.Message {
	sums := make(map[wire.Scope]map[string][]seal.Sum, len(markers))
	below := map[wire.Scope][]wire.Scope{} // the markers' scopes, by each scope above them
	for _, m := range markers {
		sums[m.Scope] = map[string][]seal.Sum{}
		for _, ancestor := range m.Scope.Ancestors() {
			below[ancestor] = append(below[ancestor], m.Scope)
		}
	}
	slices.SortFunc(messages, func(a, b store.Message) int { return cmp.Compare(a.Part, b.Part) })
	sealed := messages[:0]
	for _, m := range messages {
		body, fits := c.Sealer.Seal(m.Entity, m.Scope, m.Body)
		if !fits {
			continue
		}
		m.Body = body
		sealed = append(sealed, m)
		sum := sha256.Sum256(m.Body)
		reached := m.Scope.Prefixes()
		if slices.Contains(c.Shared, m.Entity) {
			reached = append(reached, below[m.Scope]...)
		}
		for _, scope := range reached {
			if byEntity := sums[scope]; byEntity != nil {
				byEntity[m.Entity] = append(byEntity[m.Entity], sum)
			}
		}
	}
	for i, m := range markers {
		markers[i].Digests = map[string][]byte{}
		for entity, entitySums := range sums[m.Scope] {
			markers[i].Digests[entity] = seal.Digest(entitySums)
		}
	}
	return sealed
}
