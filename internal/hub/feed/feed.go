// Package feed serves a hub's messages by cursor: pull mode, first loads and gap repair.
package feed

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/hub/pack"
	"github.com/tidings/tidings/internal/store"
)

// The limits of a request.
const (
	DefaultLimit = 1000
	MaxLimit     = 20_000
	MaxWait      = 2 * time.Minute

	maxPageBytes   = 8 << 20
	maxPageBatches = 2000
)

// Feed is a hub as one grant sees it. It implements client.Feed.
type Feed struct {
	site      store.Site
	hub       *hub.Hub
	watcher   *watcher
	limiters  *grantLimiters
	positions *positions
	surveyor  *surveyor

	token config.Secret // empty for the whole feed

	// Set for the length of one request.
	state hubState
	grant config.Grant
}

// New returns the whole of a hub's feed, as the site's own subscribers read it.
func New(site store.Site, h *hub.Hub) Feed {
	w := newWatcher(site, h)
	return Feed{
		site:      site,
		hub:       h,
		watcher:   w,
		limiters:  &grantLimiters{byGrant: map[string]*grantLimiter{}},
		positions: &positions{site: site, watcher: w, reported: map[string]map[string]store.Position{}},
		surveyor:  &surveyor{site: site, hub: h, lock: make(chan struct{}, 1)},
	}
}

// As returns the part of the feed that a token's grant covers, at the time of each call.
func (f Feed) As(ctx context.Context, token config.Secret) (Feed, error) {
	f.token = token
	_, err := f.pinAs(ctx, token)
	return f, err
}

// pinAs is pin for the holder of a token. It always reads the head again.
func (f Feed) pinAs(ctx context.Context, token config.Secret) (Feed, error) {
	if token == "" {
		return Feed{}, wire.ErrUnauthorized
	}
	f.token = token
	f.state = hubState{}
	return f.pin(ctx)
}

// pin returns a copy of the feed with the current head and grant, which then stay fixed for one request.
func (f Feed) pin(ctx context.Context) (Feed, error) {
	if f.state.catalog != nil {
		return f, nil
	}
	now, err := f.watcher.refresh(ctx)
	if err != nil {
		return Feed{}, err
	}
	return f.withState(now)
}

// withState returns a copy of the feed that uses a given state. It fails if the token has no grant in that state.
func (f Feed) withState(now hubState) (Feed, error) {
	f.state = now
	if f.token == "" {
		return f, nil
	}
	grant, known := now.catalog.Grant(f.token)
	if !known {
		return Feed{}, wire.ErrUnauthorized
	}
	f.grant = grant
	return f, nil
}

func (f Feed) covers(entity string) bool {
	return len(f.grant.Entities) == 0 || slices.Contains(f.grant.Entities, entity)
}

// permit fills in a view's defaults, and refuses one that reaches outside the grant.
func (f Feed) permit(view wire.View) (wire.View, error) {
	catalog := f.state.catalog
	if view.Scope == "" {
		view.Scope = f.grant.Scope
	}
	if !f.grant.Scope.Contains(view.Scope) {
		return view, fmt.Errorf("scope %q is %w; ask for %q or a scope below it", view.Scope, wire.ErrForbidden, f.grant.Scope)
	}
	for _, name := range view.Entities {
		if !f.covers(name) {
			return view, fmt.Errorf("entity %q is %w, which covers %v", name, wire.ErrForbidden, f.grant.Entities)
		}
		if _, err := catalog.Entity(name); err != nil {
			return view, err
		}
	}
	if len(view.Entities) == 0 {
		for _, e := range catalog.Entities {
			if f.covers(e.Name) {
				view.Entities = append(view.Entities, e.Name)
			}
		}
	}
	for _, e := range catalog.Entities {
		// An empty answer would make the consumer remove its rows.
		if e.SpellsPadding(view.Scope) && slices.Contains(view.Entities, e.Name) {
			return view, fmt.Errorf("%w: scope %q: a scope from a char(n) column has no padding; take the spaces out",
				wire.ErrBadRequest, view.Scope)
		}
	}
	return view, nil
}

// cursorAt returns the cursor just after a batch. It stays valid for as long as the grant covers the same,
// and the same is shared with the view from above.
func (f Feed) cursorAt(view wire.View, epoch string, batch int64, id string) wire.Cursor {
	covered := append(slices.Sorted(slices.Values(f.grant.Entities)), string(f.grant.Scope))
	for _, entity := range slices.Sorted(maps.Keys(f.grant.Hide)) {
		covered = append(covered, pack.HiddenSchemaID(entity, f.grant.Hide[entity]))
	}
	if view.Scope != "" {
		covered = append(covered, f.state.catalog.SharingPeriods(view.Entities)...)
	}
	return wire.Cursor{Epoch: epoch, Batch: batch, BatchID: id, Grant: fingerprint(covered)}
}

func fingerprint(names []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", names))
	return hex.EncodeToString(sum[:4])
}

// setup returns a fingerprint that changes whenever consumers must fetch the hub's description again.
// It includes the epoch and the keys, since a restored store may reuse a revision's number.
func (f Feed) setup() string {
	names := []string{strconv.Itoa(f.state.catalog.Revision), f.state.head.Epoch, f.state.catalog.TopicPrefix}
	if sealer := f.state.catalog.Sealer; sealer != nil {
		names = append(names, sealer.Generation())
	}
	return fingerprint(names)
}

// Hub describes the hub, with the grant's keys if its topics are sealed.
func (f Feed) Hub(ctx context.Context) (wire.Hub, error) {
	f, err := f.pin(ctx)
	if err != nil {
		return wire.Hub{}, err
	}
	catalog := f.state.catalog
	view := wire.View{Scope: f.grant.Scope}
	about := wire.Hub{
		Name: catalog.Name, Epoch: f.state.head.Epoch, Topics: catalog.Topics(), Scope: view.Scope,
		Grant: f.grant.Name, AllEntities: len(f.grant.Entities) == 0, PullOnly: f.grant.PullOnly(), Setup: f.setup(),
	}
	for _, e := range catalog.Entities {
		if !f.covers(e.Name) {
			continue
		}
		shown, err := f.hideInSchema(e.Schema)
		if err != nil {
			return wire.Hub{}, err
		}
		about.Schemas = append(about.Schemas, shown)
		view.Entities = append(view.Entities, e.Name)
		if e.Evolve {
			about.Evolving = append(about.Evolving, e.Name)
		}
	}
	about.Shared = catalog.SharedAmong(view.Entities)
	if catalog.Sealer != nil && !about.PullOnly {
		about.Keys = catalog.Sealer.Keys(view, about.Shared...)
	}
	about.Loading, err = f.loadingEntities(ctx)
	return about, err
}

// Schema returns a shape that one of the grant's entities has or had.
func (f Feed) Schema(ctx context.Context, id string) (wire.Schema, error) {
	f, err := f.pin(ctx)
	if err != nil {
		return wire.Schema{}, err
	}
	schema, err := f.site.Entities().Schema(ctx, id)
	if whole, hides := pack.WholeSchemaID(id); hides && errors.Is(err, wire.ErrNotFound) {
		schema, err = f.site.Entities().Schema(ctx, whole)
	}
	if err != nil {
		return wire.Schema{}, err
	}
	if !f.covers(schema.Entity) {
		return wire.Schema{}, fmt.Errorf("this schema is %w", wire.ErrForbidden)
	}
	return f.hideInSchema(schema)
}

// Large returns the body that an entry's reference stands for.
func (f Feed) Large(ctx context.Context, ref string) (wire.Body, error) {
	f, err := f.pin(ctx)
	if err != nil {
		return wire.Body{}, err
	}
	view, err := f.permit(wire.View{})
	if err != nil {
		return wire.Body{}, err
	}
	text, err := f.site.Records().Large(ctx, view, f.state.catalog.Shared, ref)
	if err != nil {
		return wire.Body{}, err
	}
	var body wire.Body
	if err := json.Unmarshal(text, &body); err != nil {
		return wire.Body{}, err
	}
	if f.showsAll() {
		return body, nil
	}
	entity, err := f.site.Records().EntityOfLarge(ctx, ref)
	if err != nil {
		return wire.Body{}, err
	}
	hidden, err := f.hidden(entity, pack.SchemaOfRef(ref))
	if err != nil {
		return wire.Body{}, err
	}
	return pack.HideInBody(body, hidden)
}

// Barrier returns once the feed holds all that was committed to a view before the call.
func (f Feed) Barrier(ctx context.Context, view wire.View) (wire.Barrier, error) {
	f, err := f.pinWithNewTables(ctx)
	if err != nil {
		return wire.Barrier{}, f.hideStall(err)
	}
	view, err = f.permit(view)
	if err != nil {
		return wire.Barrier{}, err
	}
	head, err := f.hub.Barrier(ctx, view.Entities)
	if err != nil {
		return wire.Barrier{}, f.hideStall(err)
	}
	f.surveyor.barriers.Add(1)
	return wire.Barrier{Cursor: f.cursorAt(view, head.Epoch, head.Batch, head.BatchID).String(), Batch: head.Batch}, nil
}
