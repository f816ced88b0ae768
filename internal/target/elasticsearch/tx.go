package elasticsearch

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

type tx struct {
	target     *Target
	subscriber string
	step       int64
	claim      document // the checkpoint as this transaction rewrote it

	seen map[string]document // the entries that it has read or written, without their sources

	vectorsByDefault atomic.Bool // the cluster returns vectors without being asked
}

// documentFailures are the types of failure that the document causes, and not the index or the cluster.
var documentFailures = []string{
	"mapper_parsing_exception", "document_parsing_exception", "mapper_exception", "strict_dynamic_mapping_exception",
	"illegal_argument_exception", "parse_exception", "x_content_parse_exception", "json_parse_exception",
}

func (x *tx) Write(ctx context.Context, writes []target.Write) ([]target.Refusal, error) {
	var refusals []target.Refusal
	for n, w := range writes {
		refused, err := x.write(ctx, w)
		if err != nil {
			return nil, x.target.wrapErr(err)
		}
		for i, r := range refused {
			if r != nil {
				r.Write, r.Row = n, i
				refusals = append(refusals, *r)
			}
		}
	}
	return refusals, nil
}

// write returns a refusal or nil for each row.
func (x *tx) write(ctx context.Context, w target.Write) ([]*target.Refusal, error) {
	var (
		refused = make([]*target.Refusal, len(w.Rows))
		ids     []string
		rows    []int
		members [][]byte
		scratch []byte
	)
	for i, row := range w.Rows {
		id, err := idOf(row[:w.KeyLen])
		if err != nil {
			// No document has such a key, so there is none to update or delete.
			if w.Action == target.Upsert {
				refused[i] = &target.Refusal{Column: w.Columns[0].Name, Reason: err.Error()}
			}
			continue
		}
		if w.Action != target.Delete {
			var column string
			scratch, column, err = appendMembers(scratch[:0], w.Columns, row)
			if err != nil {
				refused[i] = &target.Refusal{Column: column, Reason: err.Error()}
				continue
			}
		}
		ids = append(ids, id)
		rows = append(rows, i)
		members = append(members, slices.Clone(scratch))
	}
	// Embeddings that came with the source would be taken for those of the new text. Without them the cluster infers again.
	named := map[string]bool{"_inference_fields": true}
	for _, c := range w.Columns {
		named[c.Name] = true
	}
	index, err := x.target.inspect(ctx, w.Table.Name)
	if err != nil {
		return nil, err
	}
	if w.Table.Presence == target.Present && index.presence == target.Absent { // a write would make it again, without its other rows
		return nil, fmt.Errorf("the index %s has been deleted: %w", w.Table.Name, target.ErrNoTable)
	}
	if err := x.takeClaim(ctx); err != nil {
		return nil, err
	}
	err = x.apply(ctx, change{
		index: w.Table.Name, ids: ids, source: w.Action != target.Delete,
		size: func(i int) int { return len(members[i]) },
		next: func(i int, old document) (jsontext.Value, error) {
			if w.Action == target.Delete || w.Action == target.Update && !old.Found {
				return nil, nil
			}
			return merge(members[i], named, old.Source)
		},
		failed: func(i int, f *failure) error {
			refusal := refusalOf(f, w.Columns)
			if refusal == nil {
				return f
			}
			refused[rows[i]] = refusal
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	if index.async { // or a crash would lose rows that the ledger counts as written
		return refused, x.target.broadcast(ctx, w.Table.Name, "_flush")
	}
	return refused, nil
}

// refusalOf returns nil for a failure that is not the row's fault.
func refusalOf(f *failure, columns []wire.Column) *target.Refusal {
	if f.Status == http.StatusRequestEntityTooLarge {
		return &target.Refusal{Reason: "the document is too large for one request; raise http.max_content_length, or the proxy's limit"}
	}
	if f.Status != http.StatusBadRequest || !slices.Contains(documentFailures, f.Type) {
		return nil
	}
	r := &target.Refusal{Reason: f.Reason}
	if f.Cause != nil {
		r.Reason += ": " + f.Cause.Reason
	}
	// The cluster names the field only in its prose, in brackets, before it quotes any value.
	if _, field, ok := strings.Cut(f.Reason, " ["); ok {
		for _, c := range columns {
			if strings.HasPrefix(field, c.Name+"]") || strings.HasPrefix(field, c.Name+".") {
				r.Column = c.Name
			}
		}
	}
	return r
}

func (x *tx) Compare(ctx context.Context, w target.Write) ([]target.Comparison, error) {
	var (
		ids  []string
		rows []int
	)
	for i, row := range w.Rows {
		if id, err := idOf(row[:w.KeyLen]); err == nil {
			ids = append(ids, id)
			rows = append(rows, i)
		}
	}
	size := func(i int) (bytes int) {
		for _, v := range w.Rows[rows[i]] {
			bytes += len(v.Text)
		}
		return bytes
	}
	found := make([]target.Comparison, len(w.Rows))
	err := inChunks(ctx, len(ids), size, func(ctx context.Context, from, to int) error {
		documents, err := x.readRows(ctx, w.Table.Name, ids[from:to], w.Action != target.Delete)
		if err != nil {
			return err
		}
		for n, d := range documents {
			if !d.Found {
				continue
			}
			i := rows[from+n]
			found[i].Key = parseID(d.ID)
			if w.Action == target.Delete {
				continue
			}
			found[i].Differs, err = differing(w.Columns, w.Rows[i], d.Source)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return found, x.target.wrapErr(err)
}
