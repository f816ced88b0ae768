package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

func (a *app) prune() *cobra.Command {
	return &cobra.Command{
		Use: "prune SUBSCRIBER TABLE COLUMN...", Short: "Drop columns that tidings made and no longer fills",
		Example: "  tidings prune wuhou student note",
		Args:    cobra.MinimumNArgs(3),
		RunE: a.onSiteOf(firstArg(kindSubscriber), applied, func(ctx context.Context, s *site.Site, args []string) error {
			table, columns := args[1], args[2:]
			if err := eachEngine(s, args[:1], func(e *writer.Engine) error { return e.Prune(ctx, table, columns) }); err != nil {
				return err
			}
			a.say("Dropped from table %s: %s.", table, strings.Join(columns, ", "))
			return nil
		}),
	}
}
