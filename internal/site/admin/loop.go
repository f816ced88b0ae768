package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/hub/feed"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/rule"
)

// inflow is a subscriber's rule that copies whole records into a table that a hub publishes.
type inflow struct {
	reader   config.Subscriber
	site     string // the site that the reader belongs to
	from, to string // the entity that it reads, and the hub's entity whose table it writes
}

// inflows finds a hub's inflows among the sites' subscribers. It leaves out rules with "where" or "columns",
// by which two sides may share a table without a loop.
func inflows(ctx context.Context, s *site.Site, hub *config.Hub, sites map[string]config.Definitions) (found []inflow) {
	for name, defs := range sites {
		for _, def := range defs.Subscribers {
			if databaseOf(def.Target) != databaseOf(hub.Source) {
				continue
			}
			for _, r := range rulesInto(ctx, s, def, hub) {
				for _, e := range entitiesFor(hub, defs, r) {
					if r.Where == "" && len(r.Columns) == 0 && bareName(rule.TableName(r)) == bareName(e.Table) {
						found = append(found, inflow{reader: def, site: name, from: r.Entity, to: e.Name})
					}
				}
			}
		}
	}
	return found
}

// entitiesFor returns a hub's entities, with the one that its patterns would make of the table of another site's rule.
// They never select what the hub's own site writes.
func entitiesFor(hub *config.Hub, writer config.Definitions, r config.Rule) []config.Entity {
	table := rule.TableName(r)
	isNamed := slices.ContainsFunc(hub.Entities, func(e config.Entity) bool { return bareName(e.Table) == bareName(table) })
	ownSite := writer.Hub != nil && writer.Hub.Name == hub.Name
	if isNamed || ownSite || !discover.Selects(*hub, table) {
		return hub.Entities
	}
	return []config.Entity{{Name: discover.Stem(bareName(table)), Table: table}}
}

var defaultPorts = map[string]string{"postgres": "5432", "mysql": "3306"}

// databaseOf returns the same text for the usual ways of writing one database's address.
func databaseOf(address config.URL) string {
	u, err := url.Parse(string(address))
	if err != nil {
		return ""
	}
	host := strings.ToLower(u.Hostname())
	if host == "127.0.0.1" || host == "::1" {
		host = "localhost"
	}
	return net.JoinHostPort(host, cmp.Or(u.Port(), defaultPorts[address.Scheme()])) + u.Path
}

func bareName(table string) string {
	return strings.TrimPrefix(strings.ToLower(strings.NewReplacer(`"`, "", "`", "").Replace(table)), "public.")
}

// definitionsBySite returns the definitions of each site in the store, with own in place of this site's applied ones.
func definitionsBySite(ctx context.Context, s *site.Site, own config.Definitions) (map[string]config.Definitions, error) {
	sites, err := s.Store.Sites(ctx)
	if err != nil {
		return nil, err
	}
	all := map[string]config.Definitions{s.Store.Name: own}
	for _, other := range sites {
		if other.Name == s.Store.Name {
			continue
		}
		rev, err := other.Revisions().Latest(ctx)
		if errors.Is(err, store.ErrNoKey) {
			continue // encrypted for another machine, so as unknown as a site in another store
		}
		if err != nil {
			return nil, err
		}
		all[other.Name] = rev.Definitions
	}
	return all, nil
}

// originsOf returns the upstream entities that a hub's entity is a copy of, as far as the upstream hubs answer.
func originsOf(
	ctx context.Context, s *site.Site, hub *config.Hub, sites map[string]config.Definitions, entity string, hops int,
) (all []wire.Origin) {
	ins := inflows(ctx, s, hub, sites)
	if f := hub.Follow; f != nil {
		ins = []inflow{{reader: config.Subscriber{Feed: f.Feed, Token: f.Token, Scope: f.Scope}, from: entity, to: entity}}
	}
	for _, in := range ins {
		if in.to == entity && hops > 0 {
			all = append(all, upstreamOrigins(ctx, s, sites, in, hops-1)...)
		}
	}
	return all
}

// upstreamOrigins returns the origins behind one inflow: first the entity that it reads, then that entity's own origins.
func upstreamOrigins(ctx context.Context, s *site.Site, sites map[string]config.Definitions, in inflow, hops int) []wire.Origin {
	if in.reader.Feed == "" {
		hub := sites[in.site].Hub
		first := wire.Origin{Hub: hub.Name, Grant: ownGrant(hub), Entity: in.from, Scope: in.reader.Scope}
		return chain(first, originsOf(ctx, s, hub, sites, in.from, hops))
	}
	ctx, stop := context.WithTimeout(ctx, site.RequestTimeout)
	defer stop()
	upstream := s.RemoteFeed(in.reader)
	first := wire.Origin{Grant: tokenID(in.reader.Token.Hash()), Entity: in.from, Scope: in.reader.Scope}
	about, err := upstream.Hub(ctx)
	if err != nil {
		return []wire.Origin{first}
	}
	first.Hub = about.Name
	first.Scope = max(first.Scope, about.Scope)        // of two nested scopes, the deeper sorts last
	further, _ := upstream.Origins(ctx, in.from, hops) // a hub of an earlier release lacks this route
	return chain(first, further)
}

// ownGrant stands in for a token's id where a hub is read by a subscriber of its own site.
func ownGrant(hub *config.Hub) string {
	return tokenID(config.Secret(hub.Name + " " + databaseOf(hub.Source)).Hash())
}

// chain returns an origin, and those of its own origins that can reach its scope.
func chain(first wire.Origin, further []wire.Origin) []wire.Origin {
	all := []wire.Origin{first}
	for _, o := range further {
		if overlap(o.Scope, first.Scope) {
			o.Scope = max(o.Scope, first.Scope)
			all = append(all, o)
		}
	}
	return all
}

func overlap(a, b wire.Scope) bool { return a.Contains(b) || b.Contains(a) }

// tokenID is a prefix of a token's hash: enough for a hub to recognize its own token, and too short to reveal it.
func tokenID(hashed config.Secret) string {
	return strings.TrimPrefix(string(hashed.Hash()), "sha256:")[:8]
}

// loopProblems finds the subscribers that would write a hub's records back into the table that they came from.
// The returning records would overwrite newer values there, and be published again for ever.
func loopProblems(ctx context.Context, s *site.Site, file *config.File, p *Plan) (problems []string, err error) {
	sites := map[string]config.Definitions{s.Store.Name: file.Definitions}
	if len(p.Store) == 0 || s.Revision.Number > 0 { // a store that is yet to be made cannot be read
		sites, err = definitionsBySite(ctx, s, file.Definitions)
		if err != nil {
			return nil, err
		}
	}
	if file == s.File { // the file's other hubs are about to be applied too
		for _, part := range s.OtherHubsOfFile() {
			sites[part.Hub.Name] = part.Definitions
		}
	}
	for name, defs := range sites {
		if defs.Hub == nil {
			continue
		}
		for _, in := range inflows(ctx, s, defs.Hub, sites) {
			if name != s.Store.Name && in.site != s.Store.Name {
				continue
			}
			path := "subscribers." + in.reader.Name
			if in.site != s.Store.Name {
				path = "hub.entities." + in.to
			}
			origins := upstreamOrigins(ctx, s, sites, in, wire.MaxHops)
			isSameEntity := func(o wire.Origin) bool { return o.Entity == in.to && originatesAt(o, defs.Hub) }
			if origins[0].Hub != "" && slices.ContainsFunc(origins, isSameEntity) {
				problems = append(problems, file.Locate(path, fmt.Sprintf(
					"subscriber %s would copy the records of %s back into the table that hub %s publishes them from, in a loop; "+
						`give each side rows of its own, by scope or by "where"`,
					in.reader.Name, in.to, name)))
			}
		}
	}
	return problems, nil
}

// originatesAt reports whether an origin is this hub. If the origin's hub could not be asked its name,
// as when it is not running yet, the token alone decides.
func originatesAt(o wire.Origin, hub *config.Hub) bool {
	granted := func(g config.Grant) bool { // a file has the token, and a revision its hash
		return (tokenID(g.Token.Hash()) == o.Grant || tokenID(g.Token) == o.Grant) && overlap(g.Scope, o.Scope)
	}
	return o.Grant == ownGrant(hub) || (o.Hub == hub.Name || o.Hub == "") && slices.ContainsFunc(hub.Grants, granted)
}

// OriginsHandler serves GET /v1/origins/{entity}/{hops}, by which a downstream site finds a loop.
func OriginsHandler(s *site.Site) http.Handler {
	return feed.Granted(s.Feed, func(f feed.Feed, r *http.Request) ([]wire.Origin, error) {
		hops, err := strconv.Atoi(r.PathValue("hops"))
		if err != nil || hops < 0 || hops > wire.MaxHops {
			return nil, fmt.Errorf("%w: hops: write a number from 0 to %d", wire.ErrBadRequest, wire.MaxHops)
		}
		about, err := f.Hub(r.Context())
		if err != nil {
			return nil, err
		}
		entity := r.PathValue("entity")
		if !slices.ContainsFunc(about.Schemas, func(s wire.Schema) bool { return s.Entity == entity }) {
			return nil, wire.ErrNotFound
		}
		now, err := s.Current(r.Context())
		if err != nil {
			return nil, err
		}
		sites, err := definitionsBySite(r.Context(), s, now.Revision.Definitions)
		if err != nil {
			return nil, err
		}
		all := originsOf(r.Context(), s, now.Revision.Hub, sites, entity, hops)
		return slices.DeleteFunc(all, func(o wire.Origin) bool { return !overlap(o.Scope, about.Scope) }), nil
	})
}
