package acl

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// FileHubs returns a file's hubs, and then those of the applied ones that it lacks.
func FileHubs(file *config.File, applied []Hub) (hubs []Hub) {
	others := slices.Clone(applied)
	for _, part := range file.Sites() {
		if part.Hub == nil {
			continue
		}
		hub := Hub{File: part}
		i := slices.IndexFunc(others, func(h Hub) bool { return h.name() == hub.name() })
		if i >= 0 {
			hub.RelayedShared = others[i].RelayedShared
			others = slices.Delete(others, i, i+1)
		}
		hubs = append(hubs, hub)
	}
	return append(hubs, others...)
}

// AppliedHubs returns an installation's hubs as their latest revisions have them.
// A revision holds only the hash of a token, so a grant is left out unless the installation's file has its token.
func AppliedHubs(ctx context.Context, in *site.Installation) ([]Hub, error) {
	sites, err := in.Store.Sites(ctx)
	if err != nil {
		return nil, err
	}
	tokens := map[config.Secret]config.Secret{} // by their hashes
	for _, h := range FileHubs(in.File, nil) {
		for _, g := range h.File.Hub.Grants {
			tokens[g.Token.Hash()] = g.Token
		}
	}
	var hubs []Hub
	for _, s := range sites {
		rev, err := s.Revisions().Latest(ctx)
		if err != nil {
			return nil, fmt.Errorf("hub %s: %w", s.Name, err)
		}
		if rev.Hub != nil {
			hubs = append(hubs, hubOfRevision(in.File.Settings, rev, tokens))
		}
	}
	return hubs, nil
}

func hubOfRevision(settings config.Settings, rev store.Revision, tokens map[config.Secret]config.Secret) Hub {
	def := *rev.Hub
	def.Grants = nil
	hub := Hub{File: &config.File{Settings: settings, Definitions: config.Definitions{Hub: &def, Subscribers: rev.Subscribers}}}
	for _, g := range rev.Hub.Grants {
		token, known := tokens[g.Token]
		if known {
			g.Token = token
			def.Grants = append(def.Grants, g)
		} else if !g.PullOnly() {
			hub.tokenless = append(hub.tokenless, g.Name)
		}
	}
	for _, e := range rev.Entities {
		if e.Shared && def.Follow != nil {
			hub.RelayedShared = append(hub.RelayedShared, e.Name)
		}
	}
	return hub
}
