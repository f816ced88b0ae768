package status

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// maxWaitingRequests bounds the requests that poll targets and the source at one time.
const maxWaitingRequests = 200

// AppliedRoute serves GET /v1/applied/{subscriber}, by which an application reads its own writes.
type AppliedRoute struct {
	site  *site.Site
	slots chan struct{} // one element for each request in progress

	mu      sync.Mutex
	engines map[string]*writer.Engine
}

// NewAppliedRoute returns a route that opens a subscriber's target on the first request for it.
func NewAppliedRoute(s *site.Site) *AppliedRoute {
	return &AppliedRoute{site: s, slots: make(chan struct{}, maxWaitingRequests), engines: map[string]*writer.Engine{}}
}

// Handler answers the holder of the subscriber's own token, or of a grant whose scope contains the subscriber's.
func (a *AppliedRoute) Handler() http.Handler {
	return feed.Route(func(r *http.Request, token config.Secret) (wire.Applied, error) {
		select {
		case a.slots <- struct{}{}:
			defer func() { <-a.slots }()
		default:
			return wire.Applied{}, fmt.Errorf("%w; %d may wait for subscribers at one time", wire.ErrTooMany, maxWaitingRequests)
		}
		e, err := a.engine(r.Context(), r.PathValue("subscriber"), token)
		if err != nil {
			return wire.Applied{}, err
		}
		q, err := feed.ParseQuery(r.URL.RawQuery)
		if err != nil {
			return wire.Applied{}, err
		}
		waiting, stop := context.WithTimeout(r.Context(), cmp.Or(q.Wait, feed.MaxWait))
		defer stop()
		current, err := e.Current(waiting)
		if err == nil { // otherwise the wait meets the failure
			e = current
		}
		state, err := catchUp(waiting, e)
		if err != nil {
			// The error may name internal servers, so the caller gets a fixed text.
			const text = "the subscriber has not caught up yet; ask again, or see tidings status"
			return wire.Applied{}, &wire.Refusal{Status: http.StatusGatewayTimeout, Text: text}
		}
		return appliedOf(r.Context(), e, state)
	})
}

// appliedOf counts the records that the hub cannot publish among the parked, since the caller's write may be one of either.
func appliedOf(ctx context.Context, e *writer.Engine, state writer.State) (wire.Applied, error) {
	hub, err := e.Feed.State(ctx, e.Reads())
	if err != nil {
		// The feed's own status, such as 401, would be taken for an answer to the caller's request.
		return wire.Applied{}, errors.New("asking the subscriber's hub: " + err.Error())
	}
	applied := wire.Applied{Batch: state.Batch, Parked: state.Parked}
	for _, entity := range hub.Entities {
		applied.Parked += int(entity.Unpublishable)
	}
	return applied, nil
}

// engine authorizes a request and returns the subscriber's cached engine, which is replaced when its definition changes.
func (a *AppliedRoute) engine(ctx context.Context, name string, token config.Secret) (*writer.Engine, error) {
	latest, err := a.site.Current(ctx)
	if err != nil {
		return nil, err
	}
	var def config.Subscriber
	if found, err := latest.Subscribers(name); err == nil {
		def = found[0]
	}
	if err := a.authorize(ctx, def, token); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.engines[name]
	if old != nil && reflect.DeepEqual(old.Declared, def) {
		return old, nil
	}
	e, err := latest.Engine(def)
	if err != nil {
		return nil, err
	}
	a.engines[name] = e
	if old != nil {
		old.Close() // requests that still wait on the old engine time out, and ask again
	}
	return e, nil
}

// authorize checks a token against a subscriber. An unknown subscriber has the zero def, and only a valid grant learns that it is unknown.
func (a *AppliedRoute) authorize(ctx context.Context, def config.Subscriber, token config.Secret) error {
	if subtle.ConstantTimeCompare([]byte(def.Token), []byte(token)) == 1 {
		return nil
	}
	if a.site.Hub == nil {
		return wire.ErrUnauthorized
	}
	_, catalog, err := a.site.Hub.Current(ctx)
	if err != nil {
		return err
	}
	grant, known := catalog.Grant(token)
	switch {
	case !known:
		return wire.ErrUnauthorized
	case def.Name == "":
		return wire.ErrNotFound
	case def.Feed != "" || !grant.Scope.Contains(def.Scope):
		return fmt.Errorf("this subscriber's scope is %w", wire.ErrForbidden)
	}
	return nil
}

// Close closes the targets.
func (a *AppliedRoute) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.engines {
		e.Close()
	}
	clear(a.engines)
}
