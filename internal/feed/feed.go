// Package feed serves a hub's messages by cursor: pull mode, first loads and gap repair.
package feed

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/store"
)

// The limits of a request.
const (
	DefaultLimit = 1000
	MaxLimit     = 20_000
	MaxWait      = 2 * time.Minute

	maxPageBytes   = 8 << 20
	maxPageBatches = 2000
	headPoll       = 250 * time.Millisecond // for batches that another process logs
)

// Feed is a hub as one grant sees it. It fills client.Feed.
type Feed struct {
	site  store.Site
	hub   *hub.Hub
	grant config.Grant
}

// New returns the whole of a hub's feed, as the site's own subscribers read it.
func New(site store.Site, h *hub.Hub) Feed { return Feed{site: site, hub: h} }

// As returns the part of the feed that a token's grant covers.
func (f Feed) As(ctx context.Context, token config.Secret) (Feed, error) {
	_, catalog, err := f.hub.Current(ctx)
	if err != nil {
		return Feed{}, err
	}
	grant, known := catalog.Grant(token)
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
func (f Feed) permit(catalog *hub.Catalog, view wire.View) (wire.View, error) {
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
	return view, nil
}

// granted returns the hub's head and definitions, and a view with its defaults filled in.
func (f Feed) granted(ctx context.Context, view wire.View) (store.Head, *hub.Catalog, wire.View, error) {
	head, catalog, err := f.hub.Current(ctx)
	if err == nil {
		view, err = f.permit(catalog, view)
	}
	return head, catalog, view, err
}

// cursorAt returns the cursor just after a batch.
func (f Feed) cursorAt(epoch string, batch int64, id string) wire.Cursor {
	covered := append(slices.Sorted(slices.Values(f.grant.Entities)), string(f.grant.Scope))
	return wire.Cursor{Epoch: epoch, Batch: batch, BatchID: id, Grant: fingerprint(covered)}
}

func fingerprint(names []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", names))
	return hex.EncodeToString(sum[:4])
}

// Hub describes the hub.
func (f Feed) Hub(ctx context.Context) (wire.Hub, error) {
	head, catalog, err := f.hub.Current(ctx)
	if err != nil {
		return wire.Hub{}, err
	}
	about := wire.Hub{Name: catalog.Name, Epoch: head.Epoch, Topics: catalog.Topics(), Scope: f.grant.Scope}
	for _, e := range catalog.Entities {
		if f.covers(e.Name) {
			about.Schemas = append(about.Schemas, e.Schema)
		}
	}
	return about, nil
}

// Schema returns a shape that one of the grant's entities has or had.
func (f Feed) Schema(ctx context.Context, id string) (wire.Schema, error) {
	schema, err := f.site.Schema(ctx, id)
	if err == nil && !f.covers(schema.Entity) {
		return wire.Schema{}, fmt.Errorf("this schema is %w", wire.ErrForbidden)
	}
	return schema, err
}

// Large returns the body that an entry's reference stands for.
func (f Feed) Large(ctx context.Context, ref string) (wire.Body, error) {
	var body wire.Body
	_, _, view, err := f.granted(ctx, wire.View{})
	if err != nil {
		return body, err
	}
	text, err := f.site.Large(ctx, view, ref)
	if err == nil {
		err = json.Unmarshal(text, &body)
	}
	return body, err
}

// Barrier returns once the feed holds all that was committed to a view before the call.
func (f Feed) Barrier(ctx context.Context, view wire.View) (wire.Barrier, error) {
	_, _, view, err := f.granted(ctx, view)
	if err != nil {
		return wire.Barrier{}, err
	}
	head, err := f.hub.Barrier(ctx, view.Entities)
	return wire.Barrier{Cursor: f.cursorAt(head.Epoch, head.Batch, head.BatchID).String(), Batch: head.Batch}, err
}

// Page returns the next page, waiting for one with messages as long as the query allows.
func (f Feed) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	waiting, stop := context.WithTimeout(ctx, min(q.Wait, MaxWait))
	defer stop()
	for {
		page, head, err := f.read(ctx, q)
		if err != nil || len(page.Messages) > 0 || !page.CaughtUp || waiting.Err() != nil {
			return page, err
		}
		if err := f.hub.Await(waiting, head, headPoll); waiting.Err() != nil {
			return page, ctx.Err()
		} else if err != nil {
			return page, err
		}
		q.Cursor = page.Cursor
	}
}
