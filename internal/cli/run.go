package cli

import (
	"github.com/spf13/cobra"

	"github.com/tidings/tidings/workers"
)

func (a *app) run() *cobra.Command {
	var o workers.Options
	cmd := &cobra.Command{
		Use: "run", Short: "Run the latest revision, and follow new ones", Args: cobra.NoArgs,
		Example: "  tidings run\n  tidings run --hub east\n  tidings run --only hub\n  tidings run --only wuhou --listen 127.0.0.1:8481",
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := a.load()
			if err != nil {
				return err
			}
			o.Hub = a.hub
			return workers.Run(cmd.Context(), file, o)
		},
	}
	cmd.Flags().StringVar(&o.Only, "only", "", "run only the hub, or the subscriber with this `name`")
	cmd.Flags().StringVar(&o.Listen, "listen", "", "serve everything at this `address`, in place of the file's")
	return cmd
}
