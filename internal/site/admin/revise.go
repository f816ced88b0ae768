package admin

import (
	"context"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// Revise is NewPlan for definitions that come from the site's revision instead of a file. Their grants are
// hashed already, and only the targets that the change bears on are asked.
func Revise(ctx context.Context, s *site.Site, file *config.File) (*Plan, error) {
	changed := map[config.Item]bool{}
	for _, item := range s.Revision.Differing(file.Definitions) {
		changed[item] = true
	}
	part := *file
	part.Subscribers = slices.DeleteFunc(slices.Clone(file.Subscribers), func(def config.Subscriber) bool {
		readsChangedEntity := slices.ContainsFunc(def.Rules, func(r config.Rule) bool {
			return changed[config.Item{Kind: config.EntityItem, Name: r.Entity}]
		})
		return !changed[config.Item{Kind: config.SubscriberItem, Name: def.Name}] && !readsChangedEntity
	})
	return planDefinitions(ctx, s, &part, file.Definitions, store.ViaConsole, nil)
}
