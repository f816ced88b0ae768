package elasticsearch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/internal/sleep"
)

const (
	maxTries     = 8
	firstBackoff = 25 * time.Millisecond // doubles with each try: three seconds in all
)

// lenient takes the documents of an index's other writers as they are.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// failure is the cluster's refusal of a request or of one of its items.
type failure struct {
	Status int      `json:"-"`
	Type   string   `json:"type"`
	Reason string   `json:"reason"`
	Cause  *failure `json:"caused_by"`
}

// Error leaves out the reason, which may quote a row.
func (f *failure) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the cluster answered %d %s", f.Status, f.Type))
	switch {
	case f.Status == http.StatusUnauthorized:
		return text + "; check the user and the password in the URL, or its api_key"
	case f.Status == http.StatusForbidden && f.Type != blocked:
		return text + "; grant the user read, write, maintenance and view_index_metadata on the rules' indexes and on " + ledgerIndex
	case f.Type == blocked:
		return text + "; free some disk space, or lift the index's write block"
	}
	return text
}

// The types of failure that have a meaning here.
const (
	noIndex     = "index_not_found_exception"
	indexExists = "resource_already_exists_exception"
	blocked     = "cluster_block_exception"
)

func failureOf(err error) failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return *f
	}
	return failure{}
}

// backoff waits before every try but the first.
func backoff(ctx context.Context, try int) error {
	if try == 0 {
		return nil
	}
	return sleep.For(ctx, firstBackoff<<(try-1))
}

// call sends a request, again while the cluster is too busy for it, and decodes the answer.
func call[Answer any](ctx context.Context, t *Target, method, path string, body []byte) (answer Answer, err error) {
	for try := range maxTries {
		if err := backoff(ctx, try); err != nil {
			return answer, err
		}
		var text []byte
		text, err = t.send(ctx, method, path, body)
		if failureOf(err).Status == http.StatusTooManyRequests {
			continue
		}
		if err != nil {
			return answer, err
		}
		if err := json.Unmarshal(text, &answer, lenient); err != nil {
			return answer, errors.New("the answer is not that of Elasticsearch or OpenSearch; check the URL")
		}
		return answer, nil
	}
	return answer, err
}

func (t *Target) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json") // the bulk API takes it too
	if password, _ := t.user.Password(); t.user != nil {
		request.SetBasicAuth(t.user.Username(), password)
	}
	if t.apiKey != "" {
		request.Header.Set("Authorization", "ApiKey "+string(t.apiKey))
	}
	response, err := t.client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode < 300 {
		return text, err
	}
	var refused struct {
		Error failure `json:"error"`
	}
	_ = json.Unmarshal(text, &refused, lenient) // a proxy's page has only its status
	refused.Error.Status = response.StatusCode
	return nil, &refused.Error
}

func indexPath(index string) string { return "/" + url.PathEscape(index) }

// encode is for values that cannot fail to marshal.
func encode[Value any](v Value) []byte {
	text, _ := json.Marshal(v, lenient, json.Deterministic(true))
	return text
}
