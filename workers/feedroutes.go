package workers

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
)

const appliedPath = "/v1/applied/"

var errSharedToken = fmt.Errorf("%w: several hubs accept this token; add /hubs/NAME to the feed's URL", wire.ErrBadRequest)

// siteRoutes serves one site's routes under /v1/.
func siteRoutes(s *site.Site, applied *status.AppliedRoute) http.Handler {
	mux := http.NewServeMux()
	if s.Hub != nil {
		mux.Handle("/v1/", s.Feed.Handler())
		mux.Handle(feed.ConditionRoute, s.Feed.ConditionHandler())
		mux.Handle("GET /v1/origins/{entity}/{hops}", admin.OriginsHandler(s))
	}
	mux.Handle("GET "+appliedPath+"{subscriber}", applied.Handler())
	return mux
}

// within cancels a handler's requests when a context ends.
func within(lifetime context.Context, h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		stop := context.AfterFunc(lifetime, cancel)
		defer stop()
		h.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (sr *siteRunner) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	open := sr.open.Load()
	if open == nil {
		feed.Refuse(w, r, errClosed)
		return
	}
	open.routes.ServeHTTP(w, r)
}

// serveByName serves /hubs/{hub}/v1/.
func (r *runner) serveByName(w http.ResponseWriter, req *http.Request) {
	sr := r.current()[req.PathValue("hub")]
	if sr == nil || sr.skipped.Load() {
		feed.Refuse(w, req, feed.ErrNoHub)
		return
	}
	http.StripPrefix("/hubs/"+sr.name, sr).ServeHTTP(w, req)
}

// serveByToken serves /v1/ from the site that knows the request's token. That site still authorizes the request.
func (r *runner) serveByToken(w http.ResponseWriter, req *http.Request) {
	sr, err := r.siteFor(req)
	if err != nil {
		feed.Refuse(w, req, err)
		return
	}
	sr.ServeHTTP(w, req)
}

func (r *runner) siteFor(req *http.Request) (*siteRunner, error) {
	var served []*siteRunner
	for _, sr := range r.current() {
		if !sr.skipped.Load() {
			served = append(served, sr)
		}
	}
	if len(served) == 1 {
		return served[0], nil
	}
	token := feed.BearerToken(req)
	if token == "" {
		return nil, wire.ErrUnauthorized
	}
	found := accepting(served, token.Hash(), req.URL.Path)
	var unread error
	if len(found) == 0 { // it may have been granted a moment ago
		unread = r.refreshTokens(req.Context(), served)
		found = accepting(served, token.Hash(), req.URL.Path)
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, errSharedToken
	case unread != nil:
		return nil, unread
	}
	return nil, wire.ErrUnauthorized
}

// accepting returns the sites that know a token. For /v1/applied, those that have the subscriber come before the others.
func accepting(sites []*siteRunner, hash config.Secret, path string) []*siteRunner {
	subscriber, forSubscriber := strings.CutPrefix(path, appliedPath)
	var granting, owning []*siteRunner
	for _, sr := range sites {
		t := sr.tokens.Load()
		if t == nil {
			continue
		}
		if t.grants[hash] {
			granting = append(granting, sr)
		}
		own, has := t.subscribers[subscriber]
		if forSubscriber && has && (own == hash || t.grants[hash]) {
			owning = append(owning, sr)
		}
	}
	if len(owning) > 0 {
		return owning
	}
	return granting
}

// refreshTokens reads the tokens of each site that has a new revision. It fails if those of some site stay unknown.
func (r *runner) refreshTokens(ctx context.Context, sites []*siteRunner) (unread error) {
	states, err := r.in.Store.States(ctx, nil)
	if err != nil {
		return err
	}
	for _, sr := range sites {
		known := sr.tokens.Load()
		if known != nil && known.revision >= states[sr.name].Revision {
			continue
		}
		open := sr.open.Load()
		if open == nil {
			unread = errClosed
			continue
		}
		latest, err := open.site.Current(ctx)
		if err != nil {
			unread = err
			continue
		}
		sr.tokens.Store(tokensOf(latest.Revision))
	}
	return unread
}

// tokens are the hashes of the tokens in one revision of a site.
type tokens struct {
	revision    int
	grants      map[config.Secret]bool
	subscribers map[string]config.Secret // by name
}

func tokensOf(rev store.Revision) *tokens {
	t := &tokens{revision: rev.Number, grants: map[config.Secret]bool{}, subscribers: map[string]config.Secret{}}
	for _, def := range rev.Subscribers {
		t.subscribers[def.Name] = def.Token.Hash()
	}
	if rev.Hub != nil {
		for _, g := range rev.Hub.Grants {
			t.grants[g.Token] = true // the store keeps only its hash
		}
	}
	return t
}
