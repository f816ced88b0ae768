package draft

import (
	"context"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

// Rules drafts a subscriber's rule for each entity of a source, in their order: into the target's table of a like name, or else
// into one to be created. sharesTriggers says that those tables have triggers which have already run in the source.
func Rules(
	ctx context.Context, engines site.Engines, from config.URL, to config.Subscriber, described []source.Entity,
) (rules []config.Rule, sharesTriggers bool, err error) {
	destination, err := engines.Target(to, "", "")
	if err != nil {
		return nil, false, err
	}
	defer destination.Close()
	entities := make([]entity, len(described))
	for i, e := range described {
		entities[i] = entity{name: e.Name, table: e.Table, schema: e.Schema}
	}
	mappings, err := match(ctx, engines, to.Target, destination, entities)
	if err != nil {
		return nil, false, err
	}
	for _, m := range mappings {
		rules = append(rules, m.Rule)
	}
	triggers, err := compareTriggers(ctx, engines, from, destination, entities, mappings)
	return rules, len(triggers.shared) > 0, err
}
