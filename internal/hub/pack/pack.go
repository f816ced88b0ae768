// Package pack turns records into messages within the protocol's limits.
package pack

import (
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/store"
)

// MaxInline is the most data that an entry carries itself. The rest of a message's room is for the
// header and the key.
const MaxInline = wire.MaxMessageBytes - 4*wire.MaxNameBytes

// Messages packs one entity's records, which come grouped by scope. The header's scope and schema
// are filled in. If it has a part, that is the first message's.
func Messages(header wire.Header, records []*store.Record) []store.Message {
	var messages []store.Message
	var body []byte
	for len(records) > 0 {
		header.Scope = records[0].Scope
		header.Schema = records[0].Schema
		head, _ := json.Marshal(header)                // strings and numbers, all valid
		body = append(body[:0], head[:len(head)-1]...) // without the closing brace
		body = append(body, `,"entries":[`...)
		n := 0
		refBytes := 0 // the size of the body that the message refers to, if any
		for _, r := range records[:min(len(records), wire.MaxEntries)] {
			if r.Scope != header.Scope || r.Schema != header.Schema {
				break
			}
			longer := append(appendEntry(body, r), ',')
			tooLong := len(longer)+1 > wire.MaxMessageBytes
			// An entry by reference goes alone, so that a page's size can be bounded message by message.
			if n > 0 && (tooLong || refBytes > 0 || r.Ref != "") {
				break
			}
			body = longer
			refBytes = r.RefBytes
			n++
		}
		body = append(body[:len(body)-1], "]}"...)
		messages = append(messages, store.Message{
			Batch: header.Batch, Part: header.Part, Entity: header.Entity, Scope: header.Scope,
			Entries: n, Size: len(body) + refBytes, Body: slices.Clone(body),
		})
		records = records[n:]
		if header.Part > 0 {
			header.Part++
		}
	}
	return messages
}

// appendEntry writes a wire.Entry by hand, as the key and the data are JSON already and an encoder
// would parse them again.
func appendEntry(dst []byte, r *store.Record) []byte {
	dst = append(append(dst, `{"op":"`...), r.Op...)
	dst = strconv.AppendInt(append(dst, `","type":`...), int64(r.Type), 10)
	dst = append(append(dst, `,"key":`...), r.Key...)
	dst = strconv.AppendInt(append(dst, `,"version":`...), r.Version, 10)
	if r.Ref != "" {
		dst = append(append(append(dst, `,"ref":"`...), r.Ref...), '"')
	}
	if !r.Expires.IsZero() {
		dst = append(r.Expires.UTC().AppendFormat(append(dst, `,"expires":"`...), time.RFC3339Nano), '"')
	}
	if r.Data != nil {
		dst = append(append(dst, `,"data":`...), r.Data...)
	}
	if r.Old != nil {
		dst = append(append(dst, `,"old":`...), r.Old...)
	}
	return append(dst, '}')
}
