package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/draft"
	"github.com/tidings/tidings/workers"
)

func (a *app) init() *cobra.Command {
	var target string
	cmd := &cobra.Command{
		Use: "init URL", Short: "Print a starting config from a database's tables", Args: cobra.ExactArgs(1),
		Long: "Init reads the catalog of a PostgreSQL, MySQL or MariaDB database and changes nothing. With a target it also\n" +
			"drafts rules by matching names, and lists what is unmapped. Variables stand in for passwords.",
		Example: "  tidings init postgres://user@host/shop --target sqlite://$PWD/shop.db > tidings.yaml\n  tidings standalone",
		RunE: func(cmd *cobra.Command, args []string) error {
			drafted, err := draft.Make(cmd.Context(), workers.Engines, config.URL(args[0]), config.URL(target))
			if err != nil {
				return err
			}
			if _, err := io.WriteString(a.out, drafted.Text); err != nil {
				return err
			}
			for _, note := range drafted.Notes {
				a.tell("%s", note)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&target, "target", "", "draft a subscriber that writes to this `URL`")
	return cmd
}
