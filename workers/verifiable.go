package workers

import (
	"context"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// verifiableIn returns a test of whether a subscriber has anything to verify: a target that can be read back, and a rule
// for records. It asks each remote hub once. If that fails, the hub's entities are taken to have records.
func verifiableIn(ctx context.Context, s *site.Site, rev store.Revision) func(config.Subscriber) bool {
	schemas := map[config.URL][]wire.Schema{}
	for _, e := range rev.Entities {
		schemas[""] = append(schemas[""], e.Schema)
	}
	return func(def config.Subscriber) bool {
		if strings.HasPrefix(def.Target.Scheme(), "webhook+") {
			return false
		}
		if _, asked := schemas[def.Feed]; !asked && def.Feed != "" {
			asking, stop := context.WithTimeout(ctx, callTimeout)
			defer stop()
			hub, _ := s.FeedOf(def).Hub(asking)
			schemas[def.Feed] = hub.Schemas
		}
		return slices.ContainsFunc(def.Rules, func(r config.Rule) bool {
			return !slices.ContainsFunc(schemas[def.Feed], func(s wire.Schema) bool { return s.Entity == r.Entity && s.Events })
		})
	}
}
