// Package elasticsearch keeps each row as a document in Elasticsearch or OpenSearch, and the ledger
// in an index of its own.
//
// Neither has transactions. In their place, a transaction claims the checkpoint before it writes,
// which makes every earlier claim stale, and changes a document in three moves: read it, see that the
// claim still stands, and write only if the document is as it was read. So a stale write fails
// wherever the winner has left a document. Where the winner has left none, a stale request that is
// already under way can still create one; verify reports it as an extra row.
package elasticsearch

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// patience is above the minute for which the cluster itself waits for a missing shard.
const patience = 2 * time.Minute

// Target is a cluster.
type Target struct {
	url    config.URL
	base   string // without the user
	user   *url.Userinfo
	client *http.Client
}

var _ target.Target = (*Target)(nil)

// New does not connect yet.
func New(address config.URL) (*Target, error) {
	_, plain, _ := strings.Cut(string(address), "+")
	u, err := url.Parse(plain)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" {
		return nil, fmt.Errorf("target %s: not a cluster's URL; write opensearch+https://user:password@host:9200, with no query", address)
	}
	t := &Target{url: address, user: u.User, client: &http.Client{
		Timeout: patience,
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallelism, IdleConnTimeout: time.Minute,
			DisableCompression: true, // it would cost the cluster more than the reads themselves
		},
		// A redirect would turn a write into a GET, or take the rows elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	u.User = nil
	t.base = strings.TrimSuffix(u.String(), "/")
	return t, nil
}

// Close closes the idle connections.
func (t *Target) Close() { t.client.CloseIdleConnections() }

// Atomic is false.
func (t *Target) Atomic() bool { return false }

// named adds the target to an error.
func (t *Target) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("target %s: %w", t.url, err)
}

// Describe returns only the name, once it has seen that an index can have it.
func (t *Target) Describe(_ context.Context, table string) (target.Table, error) {
	return target.Table{Name: table}, t.named(checkName(table))
}

func checkName(index string) error {
	switch {
	case index == ledgerIndex:
		return target.NameError("the index " + index + " is tidings' own; give the rule another table")
	case index == "" || len(index) > 255 || index != strings.ToLower(index) || strings.ContainsAny(index, `\/*?"<>| ,#:`) || strings.ContainsAny(index[:1], "-_+."):
		return target.NameError(fmt.Sprintf(`%q cannot name an index; give the rule a table in lower case that starts with a letter or digit, without \/*?"<>|,#: or spaces`, index))
	}
	return nil
}

// Begin takes no claim yet, so a transaction that only reads disturbs nobody.
func (t *Target) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	x := &tx{target: t, subscriber: subscriber, step: step, seen: map[string]document{}}
	if _, _, err := x.checkpoint(ctx); err != nil {
		return nil, t.named(err)
	}
	return x, nil
}
