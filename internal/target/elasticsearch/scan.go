package elasticsearch

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// maxPage is the default of index.max_result_window.
const maxPage = 10_000

// page returns the next documents that match a query, shard by shard in the order of their last
// writes. A document that is rewritten meanwhile only moves ahead, so none is missed. Unlike a
// scroll, a cursor keeps no state in the cluster, never expires and can be used twice.
func (t *Target) page(ctx context.Context, index, query string, source bool, from string, limit int) ([]document, string, error) {
	shard := 0
	after := int64(-1)
	if from != "" {
		if _, err := fmt.Sscanf(from, "%d/%d", &shard, &after); err != nil {
			return nil, "", fmt.Errorf("not a cursor of an index: %w", err)
		}
	}
	if err := t.broadcast(ctx, index, "_refresh"); err != nil {
		return nil, "", err
	}
	limit = min(limit, maxPage)
	path := fmt.Sprintf("%s/_search?allow_partial_search_results=false&preference=_shards:%d", indexPath(index), shard)
	body := fmt.Appendf(nil, `{"query":%s,"size":%d,"sort":["_seq_no"],"search_after":[%d],`+
		`"seq_no_primary_term":true,"track_total_hits":false,"_source":%t}`, query, limit, after, source)
	answer, err := call[struct {
		Hits struct {
			Hits []document `json:"hits"`
		} `json:"hits"`
	}](ctx, t, http.MethodPost, path, body)
	if err != nil {
		return nil, "", err
	}
	hits := answer.Hits.Hits
	if len(hits) == limit {
		return hits, fmt.Sprintf("%d/%d", shard, hits[limit-1].SeqNo), nil
	}
	// An empty search tells the number of primary shards. The answer to the refresh counts replicas too.
	all, err := call[shards](ctx, t, http.MethodPost, indexPath(index)+"/_search", []byte(`{"size":0,"track_total_hits":false}`))
	if shard+1 < all.Shards.Total {
		return hits, fmt.Sprintf("%d/-1", shard+1), err
	}
	return hits, "", err
}

// LedgerEntries pages through a namespace.
func (t *Target) LedgerEntries(ctx context.Context, subscriber, namespace, from string, limit int) ([]target.LedgerEntry, string, error) {
	query := `{"term":{"book":` + string(encode(namespaceName(subscriber, namespace))) + `}}`
	documents, next, err := t.page(ctx, ledgerIndex, query, true, from, limit)
	if failureOf(err).Type == noIndex {
		err = errNoLedger
	}
	if err != nil {
		return nil, "", t.wrapErr(err)
	}
	entries := make([]target.LedgerEntry, len(documents))
	for i, d := range documents {
		n, err := parseEntry(d)
		if err != nil {
			return nil, "", t.wrapErr(err)
		}
		entries[i] = target.LedgerEntry{Namespace: namespace, Key: n.Key, Value: n.Value}
	}
	return entries, next, nil
}

// Keys pages through an index's ids. An index that no write has made yet has none.
func (t *Target) Keys(ctx context.Context, table target.Table, from string, limit int) ([]wire.Key, string, error) {
	documents, next, err := t.page(ctx, table.Name, `{"match_all":{}}`, false, from, limit)
	if failureOf(err).Type == noIndex {
		return nil, "", nil
	}
	keys := make([]wire.Key, len(documents))
	for i, d := range documents {
		keys[i] = parseID(d.ID)
	}
	return keys, next, t.wrapErr(err)
}
