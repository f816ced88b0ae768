package enrol

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// Addresses are the hub's, as the schools reach it.
type Addresses struct {
	Feed   config.URL `yaml:"feed"`
	Broker config.URL `yaml:"mqtt,omitempty"` // empty: the schools only pull
}

// addressesFile remembers --feed and --mqtt for later runs.
const addressesFile = "addresses.yaml"

// Addresses returns what the last Save was given, or nothing.
func (r *Registry) Addresses() (a Addresses, err error) {
	text, err := config.ReadYAML(filepath.Join(r.folder, addressesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return a, nil
	}
	if err != nil {
		return a, err
	}
	err = yaml.Unmarshal(text, &a)
	return a, err
}

// Save writes the folder's files, readable by their owner only. The grants come first, so no config ever
// holds a token that the registry has lost, and after a failure the command can be repeated.
func (r *Registry) Save(hub *config.Hub, at Addresses) error {
	names := slices.Sorted(maps.Keys(r.grants))
	list := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range names {
		value := new(yaml.Node)
		if err := value.Encode(r.grants[name]); err != nil {
			return err
		}
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name}, value)
	}
	grants, err := r.marshalGrants(list)
	if err != nil {
		return err
	}
	const notice = "# Made by tidings enrol, which keeps keys that you add to a grant. It holds the tokens: keep it private.\n"
	grants = append([]byte(notice), grants...)
	if err := config.CheckSize(GrantsFile, grants); err != nil { // no later command could read it
		return fmt.Errorf("%w: enrol some of the schools in another folder", err)
	}
	addresses, err := yaml.Marshal(at)
	if err != nil {
		return err
	}
	revoked := slices.Sorted(maps.Keys(r.revoked))
	for _, file := range [][2]string{
		{RevokedFile, strings.Join(append(revoked, ""), "\n")},
		{GrantsFile, string(grants)},
		{addressesFile, string(addresses)},
	} {
		if err := r.write(file[0], file[1], true); err != nil {
			return err
		}
	}
	for _, name := range revoked {
		if err := os.Remove(filepath.Join(r.folder, SitesFolder, name+".yaml")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range names {
		if err := r.write(filepath.Join(SitesFolder, name+".yaml"), siteConfig(name, r.grants[name], hub, at), false); err != nil {
			return err
		}
	}
	return nil
}

func (r *Registry) marshalGrants(list *yaml.Node) ([]byte, error) {
	type hub struct{ Grants *yaml.Node }
	if r.entry == "" {
		return yaml.Marshal(map[string]hub{"hub": {Grants: list}})
	}
	return yaml.Marshal(map[string]map[string]hub{"hubs": {r.entry: {Grants: list}}})
}

func siteConfig(name string, g *grant, hub *config.Hub, at Addresses) string {
	quote := strconv.Quote // YAML reads each of Go's escapes the same way
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	line("# This file holds your token: keep it private. Set TARGET to your database's URL, and run")
	line("#   tidings standalone -c %s.yaml --data tidings-data", name)
	if at.Broker != "" {
		line("mqtt: {url: %s}", quote(string(at.Broker)))
	}
	line("subscribers:\n  %s:", quote(name))
	if g.Description != "" {
		line("    description: %s", quote(g.Description))
	}
	line("    feed: %s\n    token: %s", quote(string(at.Feed)), quote(g.Token))
	if g.Scope != "" {
		line("    scope: %s", quote(g.Scope))
	}
	line("    target: ${TARGET}\n    rules:")
	entities := g.Entities
	if len(entities) == 0 && hub.Tables != nil {
		entities = []string{config.AllEntities}
	} else if len(entities) == 0 {
		entities = entitiesOf(hub)
	}
	for _, entity := range entities {
		if isAbove(hub, entity, g.Scope) {
			line("      # %s is not shared with this scope", entity)
			continue
		}
		line("      - {entity: %s, create: true}", quote(entity))
	}
	return text.String()
}

// isAbove reports whether the hub's file shows that none of an entity's records can reach a scope.
func isAbove(hub *config.Hub, entity, scope string) bool {
	return slices.ContainsFunc(hub.Entities, func(e config.Entity) bool {
		return e.Name == entity && !e.Events && !e.Shared && len(e.Scope) < wire.Scope(scope).Depth()
	})
}

// write replaces a file atomically, unless it already has this text. A file that a rerun would write again need not be durable.
func (r *Registry) write(name, text string, durable bool) error {
	path := filepath.Join(r.folder, name)
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, []byte(text)) {
		return os.Chmod(path, 0o600)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	if err := writeAndRename(file, path, text, durable); err != nil {
		_ = file.Close()
		_ = os.Remove(file.Name())
		return err
	}
	return nil
}

func writeAndRename(file *os.File, path, text string, durable bool) error {
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	if durable {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	if err := file.Close(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
