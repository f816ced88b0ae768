package hub

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// A row's digest is a hash of its shape and data, then one of its critical columns.
const dataDigestBytes, criticalDigestBytes = 16, 8

var (
	errTooLarge = fmt.Errorf("its data is past the limit of %d MiB; exclude the large column, or shorten the value",
		wire.MaxRecordBytes>>20)
	errLongName = fmt.Errorf("its key and scope are past the limit of %d bytes; use shorter ones", wire.MaxNameBytes)
)

// rowCodec turns a source's rows into the form that is published.
type rowCodec struct {
	schema                   wire.Schema
	recordShape              string
	keyAt, scopeAt, critical []int // indexes into a row's values
	rversionAt               int   // -1 if the entity has no rversion
	scopeLevel               func(i int, value []byte) string

	scopes  map[string]wire.Scope // by the values of the scope's columns, each after its length
	scratch []byte
}

func newRowCodec(e source.Entity) *rowCodec {
	selected := wire.Schema{Columns: e.Selected}
	indexes := func(names []string) (found []int) {
		for _, name := range names {
			if i := selected.Index(name); i >= 0 {
				found = append(found, i)
			}
		}
		return found
	}
	return &rowCodec{
		schema:      e.Schema,
		recordShape: e.RecordShape(),
		keyAt:       indexes(e.Schema.Key),
		scopeAt:     indexes(e.Scope),
		critical:    indexes(e.Critical),
		rversionAt:  selected.Index(e.RVersion),
		scopeLevel:  e.ScopeLevel,
		scopes:      map[string]wire.Scope{},
	}
}

func (c *rowCodec) key(values [][]byte) wire.Key {
	key := make(wire.Key, len(c.keyAt))
	for i, at := range c.keyAt {
		key[i] = string(values[at])
	}
	return key
}

func (c *rowCodec) hasKey(values [][]byte, key wire.Key) bool {
	return slices.EqualFunc(c.keyAt, key, func(at int, part string) bool { return string(values[at]) == part })
}

// scope returns a row's scope. Rows of one scope share the text.
func (c *rowCodec) scope(values [][]byte) wire.Scope {
	c.scratch = c.scratch[:0]
	for _, at := range c.scopeAt {
		c.scratch = binary.AppendUvarint(c.scratch, uint64(len(values[at])))
		c.scratch = append(c.scratch, values[at]...)
	}
	if scope, known := c.scopes[string(c.scratch)]; known {
		return scope
	}
	levels := make([]string, len(c.scopeAt))
	for i, at := range c.scopeAt {
		levels[i] = c.scopeLevel(i, values[at])
	}
	scope := wire.NewScope(levels...)
	c.scopes[string(c.scratch)] = scope
	return scope
}

// encode returns a row as it is published, and its rversion if that is even, and so yet to be acknowledged. The error
// tells why the row cannot be published; the row then has only its scope.
func (c *rowCodec) encode(values [][]byte, keyBytes int, tooLarge bool) (r row, receipt *int64, err error) {
	r.Scope = c.scope(values)
	if tooLarge {
		return r, nil, errTooLarge
	}
	if keyBytes+len(r.Scope) > wire.MaxNameBytes {
		return r, nil, errLongName
	}
	if c.rversionAt >= 0 {
		n, err := strconv.ParseInt(string(values[c.rversionAt]), 10, 64)
		switch {
		case err != nil: // NULL, in a row older than the trigger
		case n%2 == 0:
			receipt = &n
		default: // acknowledged; the even value is published, so that acknowledging is not a change
			values = slices.Clone(values)
			values[c.rversionAt] = strconv.AppendInt(nil, n-1, 10)
		}
	}

	// The shape's id goes before the data, so that the digest changes with the shape.
	shaped, err := wire.AppendData(append(c.scratch[:0], c.recordShape...), c.schema.Columns, values)
	if err != nil {
		return r, nil, err
	}
	data := shaped[len(c.recordShape):]
	if len(data) > wire.MaxRecordBytes {
		return r, nil, errTooLarge
	}
	sum := sha256.Sum256(shaped)
	kept := make([]byte, 0, len(data)+dataDigestBytes+criticalDigestBytes) // one allocation for the data and the digest
	kept = append(kept, data...)
	kept = append(kept, sum[:dataDigestBytes]...)
	c.scratch = shaped[:0]
	if len(c.critical) > 0 {
		for _, at := range c.critical {
			c.scratch = append(fmt.Appendf(c.scratch, "%t %d:", values[at] == nil, len(values[at])), values[at]...)
		}
		sum = sha256.Sum256(c.scratch)
		kept = append(kept, sum[:criticalDigestBytes]...)
	}
	r.Data = kept[:len(data):len(data)]
	r.Digest = kept[len(data):]
	return r, receipt, nil
}

func sameData(a, b []byte) bool { return bytes.Equal(a[:dataDigestBytes], b[:dataDigestBytes]) }

// criticalDiffers is false when either digest is from a definition without critical columns.
func criticalDiffers(a, b []byte) bool {
	return len(a) == len(b) && !bytes.Equal(a[dataDigestBytes:], b[dataDigestBytes:])
}

// oldData returns the JSON of those old values that the entity asks for, or nil if it is too large.
func oldData(e source.Entity, old map[string]*string) []byte {
	var columns []wire.Column
	var values [][]byte
	for _, name := range e.Content {
		text, kept := old[name]
		if !kept {
			continue
		}
		var value []byte
		if text != nil {
			value = []byte(*text)
		}
		columns = append(columns, e.Schema.Columns[e.Schema.Index(name)])
		values = append(values, value)
	}
	data, err := wire.AppendData(nil, columns, values)
	if err != nil || len(columns) == 0 || len(data) > wire.MaxRecordBytes {
		return nil
	}
	return data
}
