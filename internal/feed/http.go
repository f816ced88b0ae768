package feed

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// Handler serves the routes under /v1/ to the holders of a grant's token.
func (f Feed) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/feed", route(f, func(f Feed, r *http.Request) (wire.Page, error) {
		q, err := parseQuery(r.URL.RawQuery)
		if err != nil {
			return wire.Page{}, err
		}
		return f.Page(r.Context(), q)
	}))
	mux.Handle("GET /v1/barrier", route(f, func(f Feed, r *http.Request) (wire.Barrier, error) {
		q, err := parseQuery(r.URL.RawQuery)
		if err != nil {
			return wire.Barrier{}, err
		}
		if q.Wait == 0 {
			q.Wait = MaxWait
		}
		ctx, stop := context.WithTimeoutCause(r.Context(), q.Wait, wire.ErrBehind)
		defer stop()
		barrier, err := f.Barrier(ctx, q.View)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return barrier, err
	}))
	mux.Handle("GET /v1/hub", route(f, func(f Feed, r *http.Request) (wire.Hub, error) { return f.Hub(r.Context()) }))
	mux.Handle("GET /v1/schemas/{id}", route(f, func(f Feed, r *http.Request) (wire.Schema, error) {
		return f.Schema(r.Context(), r.PathValue("id"))
	}))
	mux.Handle("GET "+wire.LargePath+"{id}", route(f, func(f Feed, r *http.Request) (wire.Body, error) {
		return f.Large(r.Context(), r.URL.Path)
	}))
	return mux
}

// route checks a request's token and sends its answer as JSON.
func route[T any](whole Feed, answer func(Feed, *http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			refuse(w, r, wire.ErrUnauthorized)
			return
		}
		f, err := whole.As(r.Context(), config.Secret(strings.TrimSpace(token)))
		var body T
		if err == nil {
			body, err = answer(f, r)
		}
		if err != nil {
			refuse(w, r, err)
			return
		}
		_ = json.MarshalWrite(w, body) // fails only when the consumer has gone
	})
}

// refuse tells a consumer what it can act on, and nothing of the hub's insides.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	status, text := wire.StatusOf(err), err.Error()
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusNotFound:
		text = "no such entity, schema or reference; /v1/hub lists what this grant covers"
	case http.StatusServiceUnavailable:
		text = "the hub cannot answer now; try again"
		if !errors.Is(err, context.Canceled) {
			slog.WarnContext(r.Context(), "a feed request failed", "route", r.Pattern, "error", err)
		}
	}
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, wire.Refusal{Text: strings.ToValidUTF8(text, "?")})
}
