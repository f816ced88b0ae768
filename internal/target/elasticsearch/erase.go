package elasticsearch

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/internal/target"
)

var _ target.FieldEraser = (*Target)(nil)

// erasePage is small, since the sizes of the documents are unknown.
const erasePage = 200

// EraseFields indexes each document again without the fields. It reads every source, as a query would miss a field that is not
// indexed, and an update by query would round numbers. The mapping keeps the fields' names.
func (t *Target) EraseFields(ctx context.Context, table target.Table, fields []string) error {
	index, err := t.inspect(ctx, table.Name)
	if err != nil || index.presence == target.Absent {
		return t.wrapErr(err)
	}
	x := &tx{target: t}
	for from, more := "", true; more; more = from != "" {
		var documents []document
		documents, from, err = t.page(ctx, table.Name, `{"match_all":{}}`, false, from, maxPage)
		if err != nil {
			return t.wrapErr(err)
		}
		for chunk := range slices.Chunk(documents, erasePage) {
			if err := x.erase(ctx, table.Name, chunk, fields); err != nil {
				return t.wrapErr(fmt.Errorf("erasing fields of the index %s: %w", table.Name, err))
			}
		}
	}
	if index.async {
		return t.wrapErr(t.broadcast(ctx, table.Name, "_flush"))
	}
	return nil
}

// erase needs no claim: it writes a document only if nobody has since it was read.
func (x *tx) erase(ctx context.Context, index string, documents []document, fields []string) error {
	var ids []string
	for _, d := range documents {
		ids = append(ids, d.ID)
	}
	for try := 0; len(ids) > 0; try++ {
		if try == maxTries {
			return fmt.Errorf("the index %s is too busy, or others keep changing the same documents", index)
		}
		if err := backoff(ctx, try); err != nil {
			return err
		}
		current, err := x.readRows(ctx, index, ids, true)
		if err != nil {
			return err
		}
		actions, err := erasures(current, fields)
		if err != nil {
			return err
		}
		ids, err = x.target.rewrite(ctx, index, actions)
		if err != nil {
			return err
		}
	}
	return nil
}

// erasures returns an action for each document that has one of the fields.
func erasures(documents []document, fields []string) (actions []action, err error) {
	for _, d := range documents {
		if !d.Found {
			continue
		}
		var members map[string]jsontext.Value
		if json.Unmarshal(d.Source, &members, lenient) != nil {
			return nil, errSource
		}
		before := len(members)
		for _, name := range fields {
			delete(members, name)
		}
		if len(members) < before {
			delete(members, "_inference_fields") // it may have embeddings of the erased text
			actions = append(actions, action{id: d.ID, old: d, source: encode(members)})
		}
	}
	return actions, nil
}

// rewrite sends actions, and returns the ids of those to try again.
func (t *Target) rewrite(ctx context.Context, index string, actions []action) (again []string, err error) {
	for len(actions) > 0 {
		n, bytes := 1, len(actions[0].source)
		for n < len(actions) && bytes+len(actions[n].source) <= chunkBytes {
			bytes += len(actions[n].source)
			n++
		}
		items, err := t.bulk(ctx, index, actions[:n]...)
		if err != nil {
			return nil, err
		}
		for i, item := range items {
			switch f := item.Error; {
			case f == nil:
			case f.Status == http.StatusConflict, f.Status == http.StatusTooManyRequests && f.Type != blocked:
				again = append(again, actions[i].id)
			default:
				return nil, f
			}
		}
		actions = actions[n:]
	}
	return again, nil
}
