package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/standalone"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/workers"
)

// entitiesTimeout bounds the wait for a hub's entities, which an import can do without.
const entitiesTimeout = 5 * time.Second

func (a *app) rulesExport() *cobra.Command {
	return &cobra.Command{
		Use: "export SUBSCRIBER [FILE.xlsx|FILE.csv]", Args: cobra.RangeArgs(1, 2),
		Short:   "Write the file's rules as a sheet, with variables in place of the keys of hmac",
		Long:    "Export writes a workbook or a CSV file, as the name's ending says. Without a name it prints CSV.",
		Example: "  tidings rules export wuhou wuhou.xlsx\n  tidings rules export wuhou > wuhou.csv",
		RunE: func(_ *cobra.Command, args []string) error {
			file, err := a.load()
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
			if len(args) == 1 {
				return sheet.Write(a.out, def.Rules)
			}
			return saveRules(args[1], def.Rules)
		},
	}
}

func saveRules(path string, rules []config.Rule) error {
	writers := map[string]func(io.Writer, []config.Rule) error{".xlsx": sheet.WriteXLSX, ".csv": sheet.Write}
	write, known := writers[strings.ToLower(filepath.Ext(path))]
	if !known {
		return usage("%s: end the name with .xlsx or .csv", path)
	}
	var content bytes.Buffer
	if err := write(&content, rules); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o600)
}

func (a *app) rulesImport() *cobra.Command {
	var options sheet.Options
	cmd := &cobra.Command{
		Use: "import SUBSCRIBER FILE.xlsx|FILE.csv", Short: "Print a sheet's rules as a file to include", Args: cobra.ExactArgs(2),
		Long: "Import prints YAML for the config to name under \"include\". Its rules are added to those that the subscriber has\n" +
			"there, so remove the ones that the sheet replaces. A ${VARIABLE} in a cell is filled in when the config is loaded.",
		Example: "  tidings rules import wuhou wuhou.xlsx > wuhou.yaml\n" +
			"  tidings rules import wuhou wuhou.csv --encoding gbk --heading 目标字段代码=column > wuhou.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			name, path := args[0], args[1]
			file, err := os.Open(path)
			if err != nil {
				return usage("%v", err)
			}
			defer func() { _ = file.Close() }()
			var unchecked error
			options.Entities, unchecked = entitiesFor(cmd.Context(), a.peek(), name)
			read, err := sheet.Read(file, options)
			if err != nil {
				return sheetProblems(path, err)
			}
			if err := sheet.CheckSpelling(read.Rules); err != nil {
				return sheetProblems(path, err)
			}
			if len(read.Rules) == 0 {
				return usage("%s has headings and no rules; add a line for each column", path)
			}
			a.warnSkipped(path, read.Skipped)
			if unchecked != nil {
				a.tell("warning: only tidings plan will check the entities' names, as %s does not lead to them: %v", a.path, unchecked)
			}
			a.say(`# Name this file under "include" in the config. Its rules are added to those that the subscriber has there.`)
			return config.WriteRules(a.out, name, read.Rules)
		},
	}
	addSheetFlags(cmd, &options)
	return cmd
}

// peek is load for a config that may not be valid yet.
func (a *app) peek() *config.File {
	folder, err := standalone.Joined(a.path)
	if err != nil || folder == "" {
		return config.Peek(a.path)
	}
	return config.Peek(folder.Config())
}

// entitiesFor returns the entities that a subscriber's rules may name. It asks the hub where the file does not list them.
// A subscriber that the file lacks is taken to be of its only site.
func entitiesFor(ctx context.Context, file *config.File, subscriber string) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, entitiesTimeout)
	defer cancel()
	parts := file.Sites()
	for _, part := range parts {
		def, err := subscriberOf(part, subscriber)
		switch {
		case err != nil && len(parts) > 1:
		case def.Feed != "":
			return publishedEntities(ctx, site.New(part, workers.Engines).RemoteFeed(def))
		case part.Hub != nil:
			return hubEntities(ctx, part)
		}
	}
	return nil, fmt.Errorf("it has no hub for the subscriber %s", subscriber)
}

func hubEntities(ctx context.Context, part *config.File) (names []string, err error) {
	hub := part.Hub
	if hub.Follow != nil {
		names = slices.Clone(hub.Follow.Entities)
	}
	for _, e := range hub.Entities {
		names = append(names, e.Name)
	}
	if len(names) > 0 && hub.Tables == nil {
		return names, nil
	}
	if part.Store == "" {
		return nil, errors.New("it names no store")
	}
	s, err := site.Open(ctx, part, workers.Engines)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if s.Revision.Hub == nil {
		return nil, errors.New("the hub has not been applied")
	}
	published, err := publishedEntities(ctx, s.Feed)
	if err != nil {
		return nil, err
	}
	return append(names, published...), nil
}

func publishedEntities(ctx context.Context, feed client.Feed) (names []string, err error) {
	hub, err := feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	for _, schema := range hub.Schemas {
		names = append(names, schema.Entity)
	}
	return names, nil
}
