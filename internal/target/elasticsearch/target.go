// Package elasticsearch keeps each row as a document in Elasticsearch or OpenSearch, and the ledger
// in an index of its own.
//
// Neither has transactions. Instead, a transaction claims the checkpoint before it writes, which makes
// every earlier claim stale. It then changes a document in three steps: read it, check that the claim is
// still valid, and write only if the document is as it was read. So a stale write fails wherever the
// winner has left a document. Where the winner has left none, two things stop a stale request from
// creating one: the cluster's tombstone, which lasts for index.gc_deletes, and the stale writer itself,
// which checks its claim again and undoes what it created.
package elasticsearch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// requestTimeout is above the minute for which the cluster itself waits for a missing shard.
const requestTimeout = 2 * time.Minute

// Target is a cluster.
type Target struct {
	url    config.URL
	base   string // without the user
	user   *url.Userinfo
	apiKey config.Secret
	client *http.Client
}

var _ target.Target = (*Target)(nil)

// New does not connect yet.
func New(address config.URL) (*Target, error) {
	_, plain, _ := strings.Cut(string(address), "+")
	u, err := url.Parse(plain)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("target %s: not a cluster's URL; write opensearch+https://user:password@host:9200", address)
	}
	apiKey, trust, err := parseParameters(u)
	if err != nil {
		return nil, fmt.Errorf("target %s: %w", address, err)
	}
	t := &Target{url: address, user: u.User, apiKey: apiKey, client: &http.Client{
		Timeout: requestTimeout,
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallelism, IdleConnTimeout: time.Minute,
			TLSClientConfig:    trust,
			DisableCompression: true, // it would cost the cluster more than the reads themselves
		},
		// A redirect would turn a write into a GET, or take the rows elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	u.User = nil
	u.RawQuery = ""
	u.ForceQuery = false
	t.base = strings.TrimSuffix(u.String(), "/")
	return t, nil
}

// parseParameters quotes nothing of the query but the path of "ca", since a mistyped key could stand anywhere in it.
func parseParameters(u *url.URL) (apiKey config.Secret, trust *tls.Config, err error) {
	query, err := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B")) // a key is base64, and is pasted as it is
	if err != nil {
		return "", nil, errors.New("the URL's query is malformed; percent-escape its special characters")
	}
	for name, values := range query {
		if name != "ca" && name != "api_key" || len(values) > 1 || values[0] == "" {
			return "", nil, errors.New("the URL has an unknown, repeated or empty parameter; the known ones are ca=PATH and api_key=KEY")
		}
	}
	if query.Has("api_key") && u.User != nil {
		return "", nil, errors.New("the URL has both a user and an api_key; keep one of the two")
	}
	apiKey = config.Secret(query.Get("api_key"))
	if !query.Has("ca") {
		return apiKey, nil, nil
	}
	if u.Scheme != "https" {
		return "", nil, errors.New(`"ca" has no effect on this URL; write +https:// in place of +http://`)
	}
	authorities, err := config.Authorities(query.Get("ca"))
	return apiKey, &tls.Config{RootCAs: authorities}, err
}

// Close closes the idle connections.
func (t *Target) Close() { t.client.CloseIdleConnections() }

// Atomic is false.
func (t *Target) Atomic() bool { return false }

// wrapErr adds the target to an error.
func (t *Target) wrapErr(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("target %s: %w", t.url, err)
}

// Describe returns only the name and its presence, once it has seen that an index can have it and is fit to be written.
func (t *Target) Describe(ctx context.Context, table string) (target.Table, error) {
	if err := checkName(table); err != nil {
		return target.Table{}, t.wrapErr(err)
	}
	index, err := t.inspect(ctx, table)
	return target.Table{Name: table, Presence: index.presence}, t.wrapErr(err)
}

func checkName(index string) error {
	switch {
	case index == ledgerIndex:
		return target.NameError("the index " + index + " is tidings' own; give the rule another table")
	case index == "", len(index) > 255, index != strings.ToLower(index),
		strings.ContainsAny(index, `\/*?"<>| ,#:`), strings.ContainsAny(index[:1], "-_+."):
		return target.NameError(fmt.Sprintf(`%q cannot name an index; give the rule a table in lower case `+
			`that starts with a letter or digit, without \/*?"<>|,#: or spaces`, index))
	}
	return nil
}

// Begin takes no claim yet, so a transaction that only reads disturbs nobody.
func (t *Target) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	return t.begin(ctx, subscriber, step, map[string]document{})
}

func (t *Target) begin(ctx context.Context, subscriber string, step int64, seen map[string]document) (target.Tx, error) {
	x := &tx{target: t, subscriber: subscriber, step: step, seen: seen}
	if _, _, err := x.checkpoint(ctx); err != nil {
		return nil, t.wrapErr(err)
	}
	return x, nil
}
