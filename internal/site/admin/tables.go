package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

// describeMatches returns the entities that a file's patterns find. An applied one that cannot be described is a problem,
// as it would be lost. A new one is left out, and unpublishedTables says why.
func describeMatches(
	ctx context.Context, s *site.Site, file *config.File, defs config.Definitions, publish []string,
) (entities []source.Entity, problems []string, err error) {
	if file.Hub.Tables == nil {
		return nil, nil, nil
	}
	found, err := s.FindTables(ctx, defs)
	if err != nil {
		return nil, nil, err
	}
	for _, pattern := range found.Unmatched {
		if config.LooksLikeAList(pattern) {
			problems = append(problems, file.Locate("hub.tables.exclude", fmt.Sprintf(
				`%q is one pattern, and matches no table; list the tables as in [a, b], or put \ before a name's spaces and commas`,
				pattern)))
		}
	}
	for _, c := range found.Candidates {
		if c.Obstacle != "" {
			continue
		}
		e, err := describeMatch(ctx, s, c.Entity, publish...)
		broken, isBroken := errors.AsType[*source.BrokenError](err)
		switch {
		case isBroken && c.Applied:
			problems = append(problems, file.Locate("hub.tables", "entity "+c.Name+": "+broken.Reason))
		case isBroken:
		case err != nil:
			return nil, nil, err
		default:
			entities = append(entities, e)
		}
	}
	return entities, problems, nil
}

// unknownEntityProblems finds the names in rules and grants that are neither defined nor found by a pattern.
// Without patterns, loading the file has done that.
func unknownEntityProblems(file *config.File, entities []source.Entity) (problems []string) {
	if file.Hub == nil || file.Hub.Tables == nil {
		return nil
	}
	known := index(entities, func(e source.Entity) string { return e.Name })
	require := func(path, name string) {
		if _, ok := known[name]; !ok && name != config.AllEntities {
			problems = append(problems, file.Locate(path, fmt.Sprintf(
				"the hub has no entity %q; check that its table exists, has a primary key and matches hub.tables, or remove the name",
				name)))
		}
	}
	for _, g := range file.Hub.Grants {
		for _, name := range g.Entities {
			require("hub.grants."+g.Name+".entities", name)
		}
		for name := range g.Hide {
			require("hub.grants."+g.Name+".hide."+name, name)
		}
	}
	for _, def := range file.Subscribers {
		for i, r := range def.Rules {
			if def.Feed == "" {
				require(fmt.Sprintf("subscribers.%s.rules[%d]", def.Name, i), r.Entity)
			}
		}
	}
	slices.Sort(problems)
	return problems
}

// unpublishedTables says which of the source's tables are not among some entities, and why. Excluded tables are not named,
// but an exclusion that may be misspelt is.
func unpublishedTables(ctx context.Context, s *site.Site, defs config.Definitions, entities []source.Entity) (notes []string, err error) {
	found, err := s.FindTables(ctx, defs)
	if err != nil {
		return nil, err
	}
	published := index(entities, func(e source.Entity) string { return e.Name })
	var left []discover.Candidate
	for _, c := range found.Candidates {
		if _, ok := published[c.Name]; ok || c.Applied {
			continue
		}
		if c.Obstacle == "" {
			_, err := describeMatch(ctx, s, c.Entity)
			if err == nil {
				continue // it has only just appeared
			}
			c.Obstacle = err.Error()
		}
		left = append(left, c)
	}
	notes = discover.Notes(left)
	if len(found.Unselected) > 0 {
		notes = append(notes, discover.Note(found.Unselected, "neither hub.entities nor hub.tables names it"))
	}
	for _, pattern := range found.Unmatched {
		if !strings.ContainsAny(pattern, "*?") {
			notes = append(notes, fmt.Sprintf("hub.tables.exclude names %q, and the source has no such table; check its spelling", pattern))
		}
	}
	return notes, nil
}
