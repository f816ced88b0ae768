package elasticsearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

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

// readRows is read for the user's documents. From 9.2 Elasticsearch leaves vectors out of a source unless
// it is asked for them, and other servers reject that parameter. Each transaction tries it anew, as a cluster can be upgraded.
func (x *tx) readRows(ctx context.Context, index string, ids []string, source bool) ([]document, error) {
	const parameter = "_source_exclude_vectors"
	if source && !x.vectorsByDefault.Load() {
		documents, err := x.target.mget(ctx, index, ids, true, "&"+parameter+"=false")
		if f := failureOf(err); f.Status != http.StatusBadRequest || !strings.Contains(f.Reason, parameter) {
			return documents, err
		}
		x.vectorsByDefault.Store(true)
	}
	return x.target.read(ctx, index, ids, source)
}

// read returns documents as they are now, refreshed or not.
func (t *Target) read(ctx context.Context, index string, ids []string, source bool) ([]document, error) {
	return t.mget(ctx, index, ids, source, "")
}

// mget does not filter the answer, because filter_path would pass the sources' numbers through doubles.
func (t *Target) mget(ctx context.Context, index string, ids []string, source bool, parameters string) ([]document, error) {
	path := indexPath(index) + "/_mget?_source=" + strconv.FormatBool(source) + parameters
	for try := 0; len(ids) > 0; try++ {
		if err := backoff(ctx, try); err != nil {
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
				return nil, errNoSource(index)
			}
		}
		if failed == nil {
			return answer.Docs, nil
		}
		if try == maxTries-1 { // a shard that is starting or moving should be ready by now
			return nil, fmt.Errorf("reading the index %s: %s; check that it is open and has all its shards, "+
				"and that an alias names one index", index, failed.Type)
		}
	}
	return nil, nil
}

var errIncomplete = errors.New("the answer does not cover every document; check that the URL leads to the cluster")

// change describes how to rewrite some documents of one index. Its functions take a position in ids, which are distinct.
type change struct {
	index  string
	ids    []string
	size   func(i int) int // roughly, of the new source
	source bool            // next needs the old source

	// deleted has the positions of the documents for which the cluster has a tombstone. Each chunk has its own map.
	deleted map[int]bool

	// seen saves the first attempt a read. A document that has changed since conflicts, and is read then.
	seen map[string]document

	// next returns a document's new source, or nil if there is to be no document.
	next func(i int, old document) (jsontext.Value, error)

	// written, if set, is told what a document has become, without its source.
	written func(i int, now document)

	// failed returns nil if the change may go on without this document.
	failed func(i int, f *failure) error
}

// inChunks splits the positions below n into ranges, and calls do for several ranges at a time.
func inChunks(ctx context.Context, n int, size func(int) int, do func(ctx context.Context, from, to int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for end := 0; end < n; {
		from := end
		bytes := size(from)
		end++
		for end < n && end-from < chunkDocuments {
			bytes += size(end)
			if bytes > chunkBytes {
				break
			}
			end++
		}
		to := end
		group.Go(func() error { return do(ctx, from, to) })
	}
	return group.Wait()
}

// apply makes a change under the transaction's claim.
func (x *tx) apply(ctx context.Context, c change) error {
	return inChunks(ctx, len(c.ids), c.size, func(ctx context.Context, from, to int) error {
		var positions []int
		for i := from; i < to; i++ {
			positions = append(positions, i)
		}
		c := c
		c.deleted = map[int]bool{}
		for try := 0; len(positions) > 0; try++ {
			if try == maxTries {
				return fmt.Errorf("the index %s is too busy, or others keep changing the same documents", c.index)
			}
			if err := backoff(ctx, try); err != nil {
				return err
			}
			again, err := x.attempt(ctx, c, positions)
			if err != nil {
				return err
			}
			positions = again
			c.seen = nil // a retry reads every document afresh
		}
		return nil
	})
}

// attempt writes the documents at these positions once, and returns the positions to retry.
func (x *tx) attempt(ctx context.Context, c change, positions []int) (again []int, err error) {
	var unseen []string
	for _, i := range positions {
		if _, seen := c.seen[c.ids[i]]; !seen {
			unseen = append(unseen, c.ids[i])
		}
	}
	documents, err := x.readRows(ctx, c.index, unseen, c.source)
	if err != nil {
		return nil, err
	}
	var (
		actions []action
		sent    []int
	)
	for _, i := range positions {
		old, seen := c.seen[c.ids[i]]
		if !seen {
			old = documents[0]
			documents = documents[1:]
		}
		source, err := c.next(i, old)
		if err != nil {
			return nil, err
		}
		a := action{id: c.ids[i], old: old, source: source, firstVersion: c.index != ledgerIndex && !c.deleted[i]}
		// An unchanged document is written too, and a missing one deleted, which is what stops a stale write to
		// it. A missing index is left alone, as such a delete would create it.
		if old.Found || source != nil || a.firstVersion && old.Error == nil {
			actions = append(actions, a)
			sent = append(sent, i)
		}
	}
	items, err := x.bulkUnderClaim(ctx, c.index, actions)
	if f := failureOf(err); f.Status == http.StatusRequestEntityTooLarge {
		return x.halve(ctx, c, sent, &f)
	}
	for n, item := range items {
		switch f := item.Error; {
		case f == nil && c.written != nil:
			c.written(sent[n], document{Found: actions[n].source != nil, SeqNo: item.SeqNo, Term: item.Term})
		case f == nil:
		case f.Status == http.StatusConflict:
			c.deleted[sent[n]] = !actions[n].old.Found // if it has been created instead, the next read shows that
			again = append(again, sent[n])
		case f.Status == http.StatusTooManyRequests && f.Type != blocked:
			again = append(again, sent[n])
		default:
			if err := c.failed(sent[n], f); err != nil {
				return nil, fmt.Errorf("writing the index %s: %w", c.index, err)
			}
		}
	}
	return again, err
}

// halve retries a request that the cluster or a proxy found too large in two halves, down to a single document.
func (x *tx) halve(ctx context.Context, c change, positions []int, f *failure) ([]int, error) {
	if len(positions) == 1 {
		return nil, c.failed(positions[0], f)
	}
	first, err := x.attempt(ctx, c, positions[:len(positions)/2])
	if err != nil {
		return nil, err
	}
	second, err := x.attempt(ctx, c, positions[len(positions)/2:])
	return append(first, second...), err
}

type item struct {
	Status int      `json:"status"`
	SeqNo  int64    `json:"_seq_no"`
	Term   int64    `json:"_primary_term"`
	Error  *failure `json:"error"`
}

// bulk returns the outcome of each action, which the request's own status does not tell.
func (t *Target) bulk(ctx context.Context, index string, actions ...action) ([]item, error) {
	var body []byte
	for _, a := range actions {
		body = a.appendTo(body)
	}
	const filter = "filter_path=items.*.status,items.*.error,items.*._seq_no,items.*._primary_term"
	answer, err := call[struct {
		Items []map[string]item `json:"items"`
	}](ctx, t, http.MethodPost, indexPath(index)+"/_bulk?"+filter, body)
	if err != nil {
		return nil, err
	}
	items := make([]item, 0, len(actions))
	for _, byAction := range answer.Items {
		for _, item := range byAction {
			if item.Error != nil {
				item.Error.Status = item.Status
			}
			items = append(items, item)
		}
	}
	if len(items) != len(actions) {
		return nil, errIncomplete
	}
	return items, nil
}
