// Package client follows a tidings hub from any Go program. A Consumer calls a handler for each change,
// and hides the first load, MQTT, gap repair and keys. A Stream, on which it is built, hands over whole
// batches. Neither needs Temporal or PostgreSQL.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
)

// Feed is a hub as one grant sees it. Its errors wrap those of package wire where one applies.
type Feed interface {
	Hub(ctx context.Context) (wire.Hub, error)
	Page(ctx context.Context, q wire.Query) (wire.Page, error)
	Schema(ctx context.Context, id string) (wire.Schema, error)
	Large(ctx context.Context, ref string) (wire.Body, error)

	// Barrier returns once the feed contains all that was committed to a view before the call.
	Barrier(ctx context.Context, view wire.View) (wire.Barrier, error)

	// Audit has the hub compare its records of a view's entities with its source and mend them, and waits for that.
	// An answer that is not Fresh says why, and has the time of the last proof. A stalled or paused entity is an error.
	Audit(ctx context.Context, q wire.AuditQuery) (wire.Audit, error)

	// State tells what keeps changes to a view from the feed.
	State(ctx context.Context, view wire.View) (wire.State, error)
}

const (
	longPoll       = 20 * time.Second
	answerTimeout  = time.Minute // beyond the time that the hub was asked to wait
	maxAnswerBytes = 3 * wire.MaxRecordBytes
)

var errNoRoute = errors.New("answered 404 Not Found, and not as a hub does; check the URL and any proxy on the way")

// HTTPFeed reads a hub's feed over HTTP.
type HTTPFeed struct {
	URL    string // such as "https://hub.example:8480"
	Token  string
	Client *http.Client // default: http.DefaultClient
}

// Hub describes the hub.
func (f HTTPFeed) Hub(ctx context.Context) (wire.Hub, error) {
	return get[wire.Hub](ctx, f, "/v1/hub", wire.Query{})
}

// Page returns the page that follows a query's cursor.
func (f HTTPFeed) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	return get[wire.Page](ctx, f, "/v1/feed", q)
}

// Schema returns the shape that a message names.
func (f HTTPFeed) Schema(ctx context.Context, id string) (wire.Schema, error) {
	return get[wire.Schema](ctx, f, "/v1/schemas/"+url.PathEscape(id), wire.Query{})
}

// Large returns the body that an entry's reference stands for. The request always goes
// to the feed's own route, even if the reference names another.
func (f HTTPFeed) Large(ctx context.Context, ref string) (wire.Body, error) {
	return get[wire.Body](ctx, f, wire.LargePath+url.PathEscape(strings.TrimPrefix(ref, wire.LargePath)), wire.Query{})
}

// Barrier returns once the feed contains all that was committed to a view before the call.
func (f HTTPFeed) Barrier(ctx context.Context, view wire.View) (wire.Barrier, error) {
	return getUntilCaughtUp[wire.Barrier](ctx, f, "/v1/barrier", view)
}

// State tells what keeps changes to a view from the feed. For a hub that lacks the route, the state is Unreported.
func (f HTTPFeed) State(ctx context.Context, view wire.View) (wire.State, error) {
	state, err := get[wire.State](ctx, f, "/v1/state", wire.Query{View: view})
	if errors.Is(err, errNoRoute) {
		_, err = f.Hub(ctx) // a wrong URL has no routes either
		return wire.State{Unreported: true}, err
	}
	state.Blocked.Text = wire.Clip(state.Blocked.Text)
	for i, e := range state.Entities {
		state.Entities[i].Stalled = wire.Clip(e.Stalled)
	}
	return state, err
}

// Origins returns what an entity is a copy of, searching at most hops hubs upstream.
func (f HTTPFeed) Origins(ctx context.Context, entity string, hops int) ([]wire.Origin, error) {
	return get[[]wire.Origin](ctx, f, fmt.Sprintf("/v1/origins/%s/%d", url.PathEscape(entity), hops), wire.Query{})
}

func (f HTTPFeed) bearer() string { return f.Token }

// getUntilCaughtUp repeats a long poll for as long as the server answers that it is still behind.
func getUntilCaughtUp[T any](ctx context.Context, f HTTPFeed, path string, view wire.View) (T, error) {
	for {
		answer, err := get[T](ctx, f, path, wire.Query{View: view, Wait: 2 * longPoll})
		if !errors.Is(err, wire.ErrBehind) {
			return answer, err
		}
	}
}

// get makes a request. When the grant's rate limit refuses it, get waits as long as the hub asks
// and tries again, for up to answerTimeout in all.
func get[T any](ctx context.Context, f HTTPFeed, path string, q wire.Query) (T, error) {
	for waited := time.Duration(0); ; {
		answer, err := getOnce[T](ctx, f, path, q)
		refusal, refused := errors.AsType[*wire.Refusal](err)
		if !refused || refusal.Status != http.StatusTooManyRequests {
			return answer, err
		}
		pause := refusal.RetryAfter + rand.N(refusal.RetryAfter/4)
		waited += pause
		if waited > answerTimeout {
			return answer, err
		}
		sleep.For(ctx, pause)
		if ctx.Err() != nil {
			return answer, err
		}
	}
}

func getOnce[T any](ctx context.Context, f HTTPFeed, path string, q wire.Query) (T, error) {
	ctx, stop := context.WithTimeout(ctx, q.Wait+answerTimeout)
	defer stop()
	return request[T](ctx, f, http.MethodGet, path+"?"+encodeQuery(q), nil)
}

func request[T any](ctx context.Context, f HTTPFeed, method, pathAndQuery string, body io.Reader) (T, error) {
	var answer T
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(f.URL, "/")+pathAndQuery, body)
	if err != nil {
		return answer, errors.New("the feed's URL is malformed; write it as https://host:port")
	}
	req.Header.Set("Authorization", "Bearer "+f.Token)
	if err := doRequest(cmp.Or(f.Client, http.DefaultClient), req, &answer); err != nil {
		return answer, fmt.Errorf("feed %s://%s: %w", req.URL.Scheme, req.URL.Host, err)
	}
	return answer, nil
}

func doRequest[T any](c *http.Client, req *http.Request, answer *T) error {
	resp, err := c.Do(req)
	if err != nil {
		return errors.Unwrap(err) // without the URL, whose cursor may hold a record's key
	}
	defer func() { _ = resp.Body.Close() }()
	body := io.LimitReader(resp.Body, maxAnswerBytes)
	if resp.StatusCode != http.StatusOK {
		return readRefusal(resp, body)
	}
	if err := json.UnmarshalRead(body, answer, jsontext.AllowDuplicateNames(true)); err != nil {
		return errors.New("the answer was cut short or is not a hub's; check the URL and any proxy on the way")
	}
	return nil
}

// readRefusal returns the error for a response whose status is not 200.
func readRefusal(resp *http.Response, body io.Reader) error {
	refusal := &wire.Refusal{Status: resp.StatusCode}
	err := json.UnmarshalRead(body, refusal)
	if resp.StatusCode == http.StatusTooManyRequests { // a proxy may send this too, with any body
		seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
		refusal.Text = cmp.Or(refusal.Text, resp.Status)
		refusal.RetryAfter = time.Duration(max(seconds, 1)) * time.Second
		return refusal
	}
	if refusal.Text == "" && resp.StatusCode == http.StatusNotFound {
		return errNoRoute
	}
	if err != nil || refusal.Text == "" {
		return fmt.Errorf("answered %s, and not as a hub does; check the URL and any proxy on the way", resp.Status)
	}
	return refusal
}

func encodeQuery(q wire.Query) string {
	params := url.Values{}
	set := func(name, value string, given bool) {
		if given {
			params.Set(name, value)
		}
	}
	set("scope", string(q.Scope), q.Scope != "")
	set("entities", strings.Join(q.Entities, ","), len(q.Entities) > 0)
	set("cursor", q.Cursor, q.Cursor != "")
	set("since", q.Since.Format(time.RFC3339Nano), !q.Since.IsZero())
	set("wait", q.Wait.String(), q.Wait > 0)
	set("limit", strconv.Itoa(q.Limit), q.Limit > 0)
	set("past_events", "true", q.PastEvents)
	set("consumer", q.Report.Consumer, q.Report.Consumer != "")
	set("parked", strconv.Itoa(q.Report.Parked), q.Report.Parked > 0)
	return params.Encode()
}
