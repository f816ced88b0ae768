package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
	"github.com/tidings/tidings/internal/subscriber/rule"
)

func (a *app) rules() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rules", Short: "Try a subscriber's rules, or move them to and from a spreadsheet", Args: cobra.NoArgs,
		Example: "  tidings rules try wuhou\n  tidings rules export wuhou > wuhou.csv",
		RunE:    func(*cobra.Command, []string) error { return usage("rules needs one of: try, export, import") },
	}
	cmd.AddCommand(a.rulesTry(), a.rulesExport(), a.rulesImport())
	return cmd
}

func (a *app) rulesExport() *cobra.Command {
	return &cobra.Command{
		Use: "export SUBSCRIBER", Args: cobra.ExactArgs(1),
		Short:   "Print the file's rules as CSV, with variables in place of the keys of hmac",
		Example: "  tidings rules export wuhou > wuhou.csv",
		RunE: func(_ *cobra.Command, args []string) error {
			file, err := config.Load(a.path)
			if err != nil {
				return err
			}
			def, err := subscriberOf(file, args[0])
			if err != nil {
				return err
			}
			var keys rule.KeyHider
			for i, r := range def.Rules {
				def.Rules[i] = keys.Hide(r.Escaped())
			}
			return sheet.Write(a.out, def.Rules)
		},
	}
}

func (a *app) rulesImport() *cobra.Command {
	return &cobra.Command{
		Use: "import SUBSCRIBER FILE.csv", Short: "Print a sheet's rules as a file to include", Args: cobra.ExactArgs(2),
		Long: "Import prints YAML for the config to name under \"include\". Its rules are added to those that the subscriber has\n" +
			"there, so remove the ones that the sheet replaces. A ${VARIABLE} in a cell is filled in when the config is loaded.",
		Example: "  tidings rules import wuhou wuhou.csv > wuhou.yaml",
		RunE: func(_ *cobra.Command, args []string) error {
			file, err := os.Open(args[1])
			if err != nil {
				return usage("%v", err)
			}
			defer func() { _ = file.Close() }()
			rules, err := sheet.Read(file)
			if err != nil {
				return fileProblems(args[1], err)
			}
			if err := sheet.CheckSpelling(rules); err != nil {
				return fileProblems(args[1], err)
			}
			if len(rules) == 0 {
				return usage("%s has headings and no rules; add a line for each column", args[1])
			}
			a.say(`# Name this file under "include" in the config. Its rules are added to those that the subscriber has there.`)
			return config.WriteRules(a.out, args[0], rules)
		},
	}
}

// fileProblems returns a usage error that puts a file's path before each line of err.
func fileProblems(path string, err error) error {
	return &config.Error{Problems: []string{path + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+path+": ")}}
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
