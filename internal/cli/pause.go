package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
)

func (a *app) pause(verb, short string, paused bool) *cobra.Command {
	return &cobra.Command{
		Use: verb + " subscriber|entity NAME", Short: short, Args: cobra.ExactArgs(2), ValidArgs: []string{"subscriber", "entity"},
		Example: "  tidings " + verb + " subscriber wuhou\n  tidings " + verb + " entity student",
		RunE: a.onSiteOf(pauseSubject, applied, func(ctx context.Context, s *site.Site, args []string) error {
			var target admin.PauseTarget
			switch args[0] {
			case "subscriber":
				target.Subscriber = args[1]
			case "entity":
				target.Entity = args[1]
			default:
				return usage("say %s subscriber NAME, or %[1]s entity NAME", verb)
			}
			if err := admin.Pause(ctx, s, target, paused); err != nil {
				return err
			}
			a.say("The %s %s is %sd.", args[0], args[1], verb)
			return nil
		}),
	}
}

func pauseSubject(args []string) []subject {
	if args[0] != kindSubscriber && args[0] != kindEntity {
		return nil
	}
	return []subject{{kind: args[0], name: args[1]}}
}
