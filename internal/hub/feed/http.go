package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

const (
	maxURLBytes  = 32 << 10
	writeTimeout = 5 * time.Minute // so that a consumer that stops reading does not hold its page in memory
)

// Handler serves the routes under /v1/ to the holders of a grant's token.
func (f Feed) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/feed", Granted(f, func(f Feed, r *http.Request) (wire.Page, error) {
		q, err := ParseQuery(r.URL.RawQuery)
		if err != nil {
			return wire.Page{}, err
		}
		return f.Page(r.Context(), q)
	}))
	mux.Handle("GET /v1/barrier", Granted(f, func(f Feed, r *http.Request) (wire.Barrier, error) {
		q, err := ParseQuery(r.URL.RawQuery)
		if err != nil {
			return wire.Barrier{}, err
		}
		ctx, stop := context.WithTimeoutCause(r.Context(), cmp.Or(q.Wait, MaxWait), wire.ErrBehind)
		defer stop()
		barrier, err := f.Barrier(ctx, q.View)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return barrier, err
	}))
	mux.Handle("GET /v1/state", Granted(f, func(f Feed, r *http.Request) (wire.State, error) {
		q, err := ParseQuery(r.URL.RawQuery)
		if err != nil {
			return wire.State{}, err
		}
		return f.State(r.Context(), q.View)
	}))
	questions := &auditQuestions{open: map[string]*auditQuestion{}}
	mux.Handle("GET /v1/audit", Granted(f, questions.serve))
	mux.Handle("GET /v1/audit/latest", Granted(f, serveLatestAudit))
	mux.Handle("GET /v1/hub", Granted(f, func(f Feed, r *http.Request) (wire.Hub, error) { return f.Hub(r.Context()) }))
	mux.Handle("GET /v1/schemas/{id}", Granted(f, func(f Feed, r *http.Request) (wire.Schema, error) {
		return f.Schema(r.Context(), r.PathValue("id"))
	}))
	mux.Handle("GET "+wire.LargePath+"{id}", Granted(f, func(f Feed, r *http.Request) (wire.Body, error) {
		return f.Large(r.Context(), r.URL.Path)
	}))
	return mux
}

// Granted checks a request's token and its grant's rate, and sends its answer as JSON.
func Granted[T any](whole Feed, answer func(Feed, *http.Request) (T, error)) http.Handler {
	return Route(func(r *http.Request, token config.Secret) (body T, err error) {
		f, err := whole.pinAs(r.Context(), token)
		if err != nil {
			return body, err
		}
		done, err := f.limiters.admit(f.grant)
		if err != nil {
			return body, err
		}
		context.AfterFunc(r.Context(), done) // once the answer is written
		return answer(f, r)
	})
}

// Route serves a route by the feed's conventions: a bearer token, a small request, and JSON in return.
func Route[T any](answer func(r *http.Request, token config.Secret) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		token := BearerToken(r)
		var body T
		var err error
		switch {
		case token == "":
			err = wire.ErrUnauthorized
		case len(r.RequestURI) > maxURLBytes || r.ContentLength != 0:
			w.Header().Set("Connection", "close")
			err = fmt.Errorf("%w: send no body, and a URL of at most %d bytes", wire.ErrBadRequest, maxURLBytes)
		case !utf8.ValidString(r.URL.Path) || strings.ContainsRune(r.URL.Path, 0):
			err = wire.ErrNotFound
		default:
			body, err = answer(r, token)
		}
		if err != nil {
			Refuse(w, r, err)
			return
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // a recorder has none
		_ = json.MarshalWrite(w, body, jsontext.AllowDuplicateNames(true))               // fails only when the consumer has gone
	})
}

// BearerToken returns a request's token, or "" if it has none.
func BearerToken(r *http.Request) config.Secret {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return config.Secret(strings.TrimSpace(token))
}

// ErrNoHub says that a URL names a hub that the process does not serve.
var ErrNoHub = fmt.Errorf("hub %w at this address; check the name in the feed's URL", wire.ErrNotFound)

// Refuse answers with an error that a consumer can act on. It reveals no internal detail.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	status, text := wire.StatusOf(err), err.Error()
	stalled, _ := errors.AsType[*wire.StalledError](err)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	case http.StatusNotFound:
		if !errors.Is(err, ErrNoHub) {
			text = "no such entity, schema, reference or subscriber; /v1/hub lists what this grant covers"
		}
	case http.StatusServiceUnavailable:
		if stalled != nil {
			text = stalled.Error()
			break
		}
		text = "the hub cannot answer now; try again"
		if !errors.Is(err, context.Canceled) {
			slog.WarnContext(r.Context(), "a feed request failed", "route", r.Pattern, "error", err)
		}
	}
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, wire.Refusal{Text: strings.ToValidUTF8(text, "?"), Stalled: stalled})
}
