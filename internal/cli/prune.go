package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

func (a *app) prune() *cobra.Command {
	return &cobra.Command{
		Use: "prune SUBSCRIBER TABLE [COLUMN...]", Short: "Remove the columns or rows that earlier rules have left in a target",
		Long: "Prune drops columns that tidings made and no longer fills. It empties other such columns in the rows that it wrote.\n" +
			"Without columns, it deletes the rows that it wrote to a table which no rule names any more.",
		Example: "  tidings prune wuhou student note\n  tidings prune wuhou old_table",
		Args:    cobra.MinimumNArgs(2),
		RunE: a.onSiteOf(firstArg(kindSubscriber), applied, func(ctx context.Context, s *site.Site, args []string) error {
			table, columns := args[1], args[2:]
			if err := eachEngine(s, args[:1], func(e *writer.Engine) error { return e.Prune(ctx, table, columns) }); err != nil {
				return err
			}
			a.say("Removed from table %s: %s.", table, cmp.Or(strings.Join(columns, ", "), "the rows that tidings wrote"))
			return nil
		}),
	}
}
