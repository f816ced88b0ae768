package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
)

func (a *app) rules() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rules", Short: "Try a subscriber's rules, or move them to and from a spreadsheet", Args: cobra.NoArgs,
		Example: "  tidings rules try wuhou\n  tidings rules export wuhou wuhou.xlsx",
		RunE:    func(*cobra.Command, []string) error { return usage("rules needs one of: try, export, import") },
	}
	cmd.AddCommand(a.rulesTry(), a.rulesExport(), a.rulesImport())
	return cmd
}

// subscriberOf finds a subscriber of the file, applied or not.
func subscriberOf(file *config.File, name string) (config.Subscriber, error) {
	var names []string
	for _, def := range file.Subscribers {
		names = append(names, def.Name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		return config.Subscriber{}, usage("the file has no subscriber %q; it has %q", name, names)
	}
	return file.Subscribers[i], nil
}
