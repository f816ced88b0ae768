package elasticsearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"
)

const (
	chunkDocuments = 2000
	chunkBytes     = 5 << 20
	parallelism    = 3
)

// document is what the cluster holds under an id.
type document struct {
	ID     string         `json:"_id"`
	Found  bool           `json:"found"`
	SeqNo  int64          `json:"_seq_no"`
	Term   int64          `json:"_primary_term"`
	Source jsontext.Value `json:"_source"`
	Error  *failure       `json:"error"`
}

// read returns documents as they are now, refreshed or not. The answer is not filtered, because
// filter_path would pass the sources' numbers through doubles.
func (t *Target) read(ctx context.Context, index string, ids []string, source bool) ([]document, error) {
	path := indexPath(index) + "/_mget?_source=" + strconv.FormatBool(source)
	for try := 0; len(ids) > 0; try++ {
		if err := pause(ctx, try); err != nil {
			return nil, err
		}
		answer, err := call[struct {
			Docs []document `json:"docs"`
		}](ctx, t, http.MethodPost, path, encode(map[string][]string{"ids": ids}))
		if err != nil {
			return nil, err
		}
		if len(answer.Docs) != len(ids) {
			return nil, errIncomplete
		}
		var failed *failure
		for _, d := range answer.Docs {
			switch {
			case d.Error != nil && d.Error.Type == noIndex && index == ledgerIndex:
				return nil, errNoLedger
			case d.Error != nil && d.Error.Type != noIndex:
				failed = d.Error
			case d.Found && source && d.Source == nil:
				return nil, fmt.Errorf("the index %s keeps no _source, so a write would lose its other fields; use one that does", index)
			}
		}
		if failed == nil {
			return answer.Docs, nil
		}
		if try == maxTries-1 { // a shard that is starting or moving has had its time
			return nil, fmt.Errorf("reading the index %s: %s; check that it is open and has all its shards, and that an alias names one index", index, failed.Type)
		}
	}
	return nil, nil
}

var errIncomplete = errors.New("the answer does not cover every document; check that the URL leads to the cluster")

// change is the rewriting of some documents of one index, each under another id.
type change struct {
	index  string
	ids    []string
	size   func(i int) int // roughly, of the new source
	source bool            // next needs the old source

	// seen saves the first attempt a read. A document that has changed since conflicts, and is read then.
	seen map[string]document

	// next returns a document's new source, or nil if there is to be no document.
	next func(i int, old document) (jsontext.Value, error)

	// failed returns nil if the change may go on without this document.
	failed func(i int, f *failure) error
}

// inChunks calls do for runs of places below n, several at a time.
func inChunks(ctx context.Context, n int, size func(int) int, do func(ctx context.Context, from, to int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for end := 0; end < n; {
		from, bytes := end, size(end)
		for end++; end < n && end-from < chunkDocuments; end++ {
			if bytes += size(end); bytes > chunkBytes {
				break
			}
		}
		to := end
		group.Go(func() error { return do(ctx, from, to) })
	}
	return group.Wait()
}

// apply makes a change under the transaction's claim.
func (x *tx) apply(ctx context.Context, c change) error {
	return inChunks(ctx, len(c.ids), c.size, func(ctx context.Context, from, to int) error {
		var places []int
		for i := from; i < to; i++ {
			places = append(places, i)
		}
		for try, c := 0, c; len(places) > 0; try, c.seen = try+1, nil {
			if try == maxTries {
				return fmt.Errorf("the index %s is too busy, or others keep changing the same documents", c.index)
			}
			err := pause(ctx, try)
			if err == nil {
				places, err = x.attempt(ctx, c, places)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// attempt returns the places that are worth another.
func (x *tx) attempt(ctx context.Context, c change, places []int) (again []int, err error) {
	var unseen []string
	for _, i := range places {
		if _, seen := c.seen[c.ids[i]]; !seen {
			unseen = append(unseen, c.ids[i])
		}
	}
	documents, err := x.target.read(ctx, c.index, unseen, c.source)
	if err != nil {
		return nil, err
	}
	var (
		body []byte
		sent []int
	)
	for _, i := range places {
		old, seen := c.seen[c.ids[i]]
		if !seen {
			old, documents = documents[0], documents[1:]
		}
		source, err := c.next(i, old)
		if err != nil {
			return nil, err
		}
		// An unchanged document is written too, which is what stops a stale write to it.
		if old.Found || source != nil {
			body, sent = appendAction(body, c.ids[i], old, source), append(sent, i)
		}
	}
	if err := x.checkClaim(ctx); err != nil || len(sent) == 0 {
		return nil, err
	}
	items, err := x.target.bulk(ctx, c.index, body, len(sent))
	if f := failureOf(err); f.Status == http.StatusRequestEntityTooLarge {
		return x.halve(ctx, c, sent, &f)
	}
	for n, item := range items {
		switch f := item.Error; {
		case f == nil:
		case f.Status == http.StatusConflict || f.Status == http.StatusTooManyRequests && f.Type != blocked:
			again = append(again, sent[n])
		default:
			if err := c.failed(sent[n], f); err != nil {
				return nil, fmt.Errorf("writing the index %s: %w", c.index, err)
			}
		}
	}
	return again, err
}

// halve follows a request that the cluster or a proxy found too large, down to a single document.
func (x *tx) halve(ctx context.Context, c change, places []int, f *failure) ([]int, error) {
	if len(places) == 1 {
		return nil, c.failed(places[0], f)
	}
	first, err := x.attempt(ctx, c, places[:len(places)/2])
	if err != nil {
		return nil, err
	}
	second, err := x.attempt(ctx, c, places[len(places)/2:])
	return append(first, second...), err
}

// appendAction appends a bulk action that fails unless the document is still the old one.
func appendAction(body []byte, id string, old document, source jsontext.Value) []byte {
	action := "index"
	if source == nil {
		action = "delete"
	} else if !old.Found {
		action = "create"
	}
	body, _ = jsontext.AppendQuote(append(body, `{"`+action+`":{"_id":`...), id)
	if old.Found {
		body = fmt.Appendf(body, `,"if_seq_no":%d,"if_primary_term":%d`, old.SeqNo, old.Term)
	}
	if body = append(body, "}}\n"...); source != nil {
		body = append(append(body, source...), '\n')
	}
	return body
}

type item struct {
	Status int      `json:"status"`
	SeqNo  int64    `json:"_seq_no"`
	Term   int64    `json:"_primary_term"`
	Error  *failure `json:"error"`
}

// bulk returns the outcome of each action, which the request's own status does not tell.
func (t *Target) bulk(ctx context.Context, index string, body []byte, actions int) ([]item, error) {
	answer, err := call[struct {
		Items []map[string]item `json:"items"`
	}](ctx, t, http.MethodPost, indexPath(index)+"/_bulk?filter_path=items.*.status,items.*.error,items.*._seq_no,items.*._primary_term", body)
	if err != nil {
		return nil, err
	}
	items := make([]item, 0, actions)
	for _, byAction := range answer.Items {
		for _, item := range byAction {
			if items = append(items, item); item.Error != nil {
				item.Error.Status = item.Status
			}
		}
	}
	if len(items) != actions {
		return nil, errIncomplete
	}
	return items, nil
}
