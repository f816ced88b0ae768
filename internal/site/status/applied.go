package status

import (
	"cmp"
	"context"
	"crypto/subtle"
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

// maxAwaiting bounds the requests that poll targets and the source at one time.
const maxAwaiting = 200

// AppliedRoute serves GET /v1/applied/{subscriber}, by which an application reads its own writes.
type AppliedRoute struct {
	site     *site.Site
	awaiting chan struct{}

	mu      sync.Mutex
	engines map[string]*writer.Engine
}

// NewAppliedRoute opens a subscriber's target when it is first asked about.
func NewAppliedRoute(s *site.Site) *AppliedRoute {
	return &AppliedRoute{site: s, awaiting: make(chan struct{}, maxAwaiting), engines: map[string]*writer.Engine{}}
}

// Handler answers the holder of the subscriber's own token, or of a grant whose scope contains the subscriber's.
func (a *AppliedRoute) Handler() http.Handler {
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
		if waitForSubscriber(waiting, e) != nil { // its reason may name servers
			return wire.Applied{}, &wire.Refusal{Status: http.StatusGatewayTimeout, Text: "the subscriber has not caught up yet; ask again, or see tidings status"}
		}
		state, err := e.State(r.Context())
		return wire.Applied{Batch: state.Batch, Parked: state.Parked}, err
	})
}

func (a *AppliedRoute) engine(ctx context.Context, name string, token config.Secret) (*writer.Engine, error) {
	latest, err := a.site.Current(ctx)
	if err != nil {
		return nil, err
	}
	var def config.Subscriber
	if found, err := latest.Subscribers(name); err == nil {
		def = found[0]
	}
	if err := a.permit(ctx, def, token); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.engines[name]
	if old != nil && reflect.DeepEqual(old.Def, def) {
		return old, nil
	}
	e, err := latest.Engine(def)
	if err != nil {
		return nil, err
	}
	if a.engines[name] = e; old != nil {
		old.Close() // those who wait for the former rules time out, and ask again
	}
	return e, nil
}

func (a *AppliedRoute) permit(ctx context.Context, def config.Subscriber, token config.Secret) error {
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
func (a *AppliedRoute) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.engines {
		e.Close()
	}
	clear(a.engines)
}
