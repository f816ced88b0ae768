package admin

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

func subscriberName(s config.Subscriber) string { return s.Name }

func sameConnections(a, b config.Subscriber) bool {
	return a.Target == b.Target && a.Feed == b.Feed && a.Token == b.Token
}

// connect returns an error if a subscriber's target or its remote feed does not answer.
func connect(ctx context.Context, s *site.Site, def config.Subscriber) error {
	ctx, stop := context.WithTimeout(ctx, 2*site.RequestTimeout)
	defer stop()
	return s.With(def, func(e *writer.Engine) error {
		if def.Feed != "" {
			if _, err := e.Feed.Hub(ctx); err != nil {
				return err
			}
		}
		return e.Reach(ctx)
	})
}

// disconnections lists the subscribers that connect today, and would not with their new addresses or secrets.
func (p *Plan) disconnections(ctx context.Context, s *site.Site) []Risk {
	applied := index(p.applied.Subscribers, subscriberName)
	risks := make([]Risk, len(p.Targets))
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, t := range p.Targets {
		next := t.Subscriber
		old, existed := applied[next.Name]
		if !existed || sameConnections(old, next) {
			continue
		}
		group.Go(func() error {
			failure := connect(ctx, s, next)
			if failure != nil && connect(ctx, s, old) == nil {
				risks[i] = Risk{
					Kind: Disconnects, Item: config.Item{Kind: config.SubscriberItem, Name: next.Name},
					Text: sentence("Subscriber %s connects today, and would not with its new address or secret: %s",
						next.Name, failure.Error()),
				}
			}
			return nil
		})
	}
	_ = group.Wait() // the goroutines return no error
	return slices.DeleteFunc(risks, func(r Risk) bool { return r.Kind == "" })
}

// Restored returns a file with the entities and subscribers of an earlier revision. Today's secrets stay, since the earlier
// ones may have been replaced for a reason. An earlier secret returns if only it works, or if nothing else would change.
func Restored(ctx context.Context, s *site.Site, earlier config.Definitions) (*config.File, error) {
	file, err := s.File.Restored(s.Revision.Definitions, earlier)
	if err != nil {
		return nil, err
	}
	onlySecretsDiffer := len(s.Revision.Differing(file.Definitions)) == 0
	originals := index(earlier.Subscribers, subscriberName)
	var group errgroup.Group
	group.SetLimit(site.MaxParallel)
	for i, renewed := range file.Subscribers {
		original := originals[renewed.Name]
		group.Go(func() error {
			if onlySecretsDiffer || onlyFirstConnects(ctx, s, original, renewed) {
				file.Subscribers[i] = original
			}
			return nil
		})
	}
	return file, group.Wait()
}

func onlyFirstConnects(ctx context.Context, s *site.Site, first, second config.Subscriber) bool {
	return !sameConnections(first, second) && connect(ctx, s, second) != nil && connect(ctx, s, first) == nil
}
