package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/workers"
)

func (a *app) check() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Test every connection, privilege, table and rule", Args: cobra.NoArgs,
		Example: "  tidings check -c tidings.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := config.Load(a.path)
			if err != nil {
				return err
			}
			t, err := workers.NewTemporal(file)
			if err != nil {
				return err
			}
			defer t.Close()
			problems := 0
			for _, result := range append(admin.Check(cmd.Context(), file, workers.Engines), t.Check(cmd.Context())) {
				problems += len(result.Problems)
				if len(result.Problems) == 0 {
					a.say("ok    %s", result.Subject)
				} else {
					a.say("FAIL  %s", result.Subject)
				}
				for _, text := range result.Problems {
					a.say("      %s", text)
				}
				for _, text := range result.Warnings {
					a.say("      warning: %s", text)
				}
			}
			if problems > 0 {
				return fmt.Errorf("found %s", count(problems, "problem"))
			}
			return nil
		},
	}
}
