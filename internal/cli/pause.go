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
		RunE: a.onSite(site.Open, func(ctx context.Context, s *site.Site, args []string) error {
			what, known := map[string]admin.PauseTarget{"subscriber": {Subscriber: args[1]}, "entity": {Entity: args[1]}}[args[0]]
			if !known {
				return usage("say %s subscriber NAME, or %[1]s entity NAME", verb)
			}
			err := admin.Pause(ctx, s, what, paused)
			if err == nil {
				a.say("The %s %s is %sd.", args[0], args[1], verb)
			}
			return err
		}),
	}
}
