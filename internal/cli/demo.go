package cli

import (
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/demo"
)

func (a *app) demo() *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use: "demo", Short: "Run the education example on private servers", Args: cobra.NoArgs,
		Long: "Demo starts PostgreSQL, Mosquitto and Temporal on loopback, loads a school database with a city, a district\n" +
			"and a school as subscribers, and keeps changing it. It removes the servers and their data when it ends.",
		Example: "  tidings demo\n  tidings demo --for 20s",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("for") && duration <= 0 {
				return usage("--for needs a duration above zero, such as 20s")
			}
			if !cmd.Flags().Changed("verbose") && !cmd.Flags().Changed("log-json") {
				slog.SetDefault(slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelWarn})))
			}
			return demo.Run(cmd.Context(), a.out, duration)
		},
	}
	cmd.Flags().DurationVar(&duration, "for", 0,
		"change the data for this long, then compare each target with the source and exit by the result")
	return cmd
}
