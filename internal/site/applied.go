package site

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/apply"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/feed"
	"github.com/tidings/tidings/internal/store"
)

// maxAwaiting bounds the requests that poll targets and the source at one time.
const maxAwaiting = 200

// Awaiter serves GET /v1/applied/{subscriber}, by which an application reads its own writes.
type Awaiter struct {
	site     *Site
	awaiting chan struct{}

	mu       sync.Mutex
	revision store.Revision
	engines  map[string]*apply.Engine // of that revision
}

// NewAwaiter opens a subscriber's target when it is first asked about.
func NewAwaiter(s *Site) *Awaiter {
	return &Awaiter{site: s, awaiting: make(chan struct{}, maxAwaiting), revision: s.Revision, engines: map[string]*apply.Engine{}}
}

// Handler answers the holder of the subscriber's own token, or of a grant whose scope contains the subscriber's.
func (a *Awaiter) Handler() http.Handler {
	return feed.Route(func(r *http.Request, token config.Secret) (wire.Applied, error) {
		select {
		case a.awaiting <- struct{}{}:
			defer func() { <-a.awaiting }()
		default:
			return wire.Applied{}, fmt.Errorf("%w; %d may wait for subscribers at one time", wire.ErrTooMany, maxAwaiting)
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
		if Await(waiting, e) != nil { // its reason may name servers
			return wire.Applied{}, &wire.Refusal{Status: http.StatusGatewayTimeout, Text: "the subscriber has not caught up yet; ask again, or see tidings status"}
		}
		state, err := e.State(r.Context())
		return wire.Applied{Batch: state.Batch, Parked: state.Parked}, err
	})
}

func (a *Awaiter) engine(ctx context.Context, name string, token config.Secret) (*apply.Engine, error) {
	number, err := a.site.Store.RevisionNumber(ctx)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if number > a.revision.Number {
		rev, err := a.site.Store.Revision(ctx)
		if err != nil {
			return nil, err
		}
		a.revision = rev
		a.closeLocked() // requests under way time out, and ask again
	}
	var def config.Subscriber
	if i := slices.IndexFunc(a.revision.Subscribers, func(def config.Subscriber) bool { return def.Name == name }); i >= 0 {
		def = a.revision.Subscribers[i]
	}
	if err := a.permit(ctx, def, token); err != nil {
		return nil, err
	}
	if a.engines[name] == nil {
		if a.engines[name], err = a.site.Engine(def); err != nil {
			delete(a.engines, name)
		}
	}
	return a.engines[name], err
}

func (a *Awaiter) permit(ctx context.Context, def config.Subscriber, token config.Secret) error {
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
	switch grant, known := catalog.Grant(token); {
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
func (a *Awaiter) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closeLocked()
}

func (a *Awaiter) closeLocked() {
	for _, e := range a.engines {
		e.Close()
	}
	clear(a.engines)
}
