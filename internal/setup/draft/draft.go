// Package draft writes a starting config from the tables of a source and, if there is one, a target.
// It only reads their catalogs.
package draft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/target"
)

// Config is a drafted file.
type Config struct {
	Text  string
	Notes []string // what its user must know or do; the text has them too
}

// entity is one table of the source.
type entity struct {
	name      string
	table     string // as written in SQL
	sqlSchema string
	keyless   bool
	schema    wire.Schema
	problem   string // why it cannot be published, with the remedy
}

// Make drafts a config. The target may be empty. A URL that cannot be used is a *config.Error.
func Make(ctx context.Context, engines site.Engines, from, to config.URL) (Config, error) {
	if err := checkURLs(from, to); err != nil {
		return Config{}, &config.Error{Problems: []string{"tidings: " + err.Error()}}
	}
	var destination target.Target
	if to != "" {
		var err error
		destination, err = engines.Target(config.Subscriber{Name: subscriberName, Target: to}, "", "")
		if err != nil {
			return Config{}, err
		}
		defer destination.Close()
	}
	entities, err := describe(ctx, engines, from)
	if err != nil {
		return Config{}, err
	}
	var mappings []mapping
	var triggers targetTriggers
	if to != "" {
		mappings, err = match(ctx, engines, to, destination, entities)
		if err != nil {
			return Config{}, err
		}
		triggers, err = compareTriggers(ctx, engines, from, destination, entities, mappings)
		if err != nil {
			return Config{}, err
		}
	}
	return write(from, to, entities, mappings, triggers, logObstacles(ctx, engines, from)), nil
}

func describe(ctx context.Context, engines site.Engines, url config.URL) ([]entity, error) {
	src, err := engines.Source(source.Options{URL: url, Hub: hubName(url)})
	if err != nil {
		return nil, err
	}
	defer src.Close()
	tables, err := src.Tables(ctx)
	if err != nil {
		return nil, err
	}
	everything := &config.Hub{Source: url, Tables: &config.Tables{Include: []string{"*"}}}
	candidates := discover.Find(discover.Input{Definitions: config.Definitions{Hub: everything}, Tables: tables}).Candidates
	if len(candidates) == 0 {
		return nil, fmt.Errorf("%s has no table that this user can see; check the database's name and the user's privileges", url)
	}
	entities := make([]entity, len(candidates))
	for i, c := range candidates {
		described, err := src.Describe(ctx, c.Entity)
		entities[i] = entity{name: c.Name, table: c.Table, sqlSchema: c.Schema, keyless: c.Obstacle != "", schema: described.Schema}
		if broken, ok := errors.AsType[*source.BrokenError](err); ok {
			entities[i].problem = broken.Reason
		} else if err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(entities, func(e entity) bool { return e.problem == "" }) {
		reasons := make([]string, len(entities))
		for i, e := range entities {
			reasons[i] = printable(e.problem)
		}
		return nil, fmt.Errorf("no table of %s can be published:\n%s", url, strings.Join(reasons, "\n"))
	}
	return entities, nil
}
