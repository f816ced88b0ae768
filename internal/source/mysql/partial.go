package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

var _ source.PartialInstaller = (*Source)(nil)

// InstallSome implements source.PartialInstaller.
func (s *Source) InstallSome(ctx context.Context, entities []source.Entity, names []string) error {
	err := s.alter(ctx, 1, func() ([]string, error) { return s.PlanSome(ctx, entities, names) })
	switch mysqldb.Code(err) {
	case errNeedsSuper, errDatabaseDenied, errTableDenied, errNeedsPrivilege:
		return fmt.Errorf("%w: %w", source.ErrMayNotInstall, err)
	}
	return err
}

// PlanSome implements source.PartialInstaller.
func (s *Source) PlanSome(ctx context.Context, entities []source.Entity, names []string) ([]string, error) {
	base, err := s.planTables(ctx)
	if err != nil {
		return nil, err
	}
	if len(base) > 0 {
		return nil, errNotInstalled
	}
	owners, err := s.ownership(ctx)
	if err != nil {
		return nil, err
	}
	set := newTriggerSet(s, entities)
	for _, e := range entities {
		if !slices.Contains(names, e.Name) {
			continue
		}
		if err := set.addEntity(ctx, e); err != nil {
			return nil, fmt.Errorf("entity %s: %w", e.Name, err)
		}
	}
	visible, err := s.visibleTriggers(ctx)
	if err != nil {
		return nil, err
	}
	droppable, err := s.triggersOf(ctx, entities, names)
	if err != nil {
		return nil, err
	}
	statements, err := s.planTriggers(ctx, owners, set.triggers, visible, func(t trigger) bool { return droppable[t] })
	if err != nil {
		return nil, err
	}
	return owners.completePlan(statements), nil
}

// recordedEntity finds the entity's name in a trigger's body. The server may show a literal without its character set.
var recordedEntity = regexp.MustCompile(`UTC_TIMESTAMP\(6\),\s*(?:_utf8mb4)?\s*(X?'[^']*')`)

// triggersOf returns the visible triggers that serve only the named entities, on whichever table they are now. A trigger for an
// rversion names no entity, and counts if its table has a trigger of theirs and no other entity's rversion.
func (s *Source) triggersOf(ctx context.Context, entities []source.Entity, names []string) (map[trigger]bool, error) {
	literals := map[string]bool{}
	for _, name := range names {
		literals[strings.TrimPrefix(mysqldb.Literal(name), "_utf8mb4 ")] = true
	}
	found := map[trigger]bool{}
	tables := map[mysqldb.Table]bool{}
	if s.capturesLog() { // no trigger names an entity
		named := slices.DeleteFunc(slices.Clone(entities), func(e source.Entity) bool { return !slices.Contains(names, e.Name) })
		for table := range newTriggerSet(s, named).rversions {
			tables[table] = true
		}
	}
	var versioning []trigger
	var t trigger
	var text string
	err := forEachRow(ctx, s.db, `SELECT trigger_name, event_object_schema, event_object_table, COALESCE(action_statement, '')
		FROM information_schema.triggers WHERE trigger_name LIKE 'tidings%'`,
		[]any{&t.name, &t.table.Database, &t.table.Name, &text}, func() error {
			entity := recordedEntity.FindStringSubmatch(text)
			switch {
			case !s.isOwn(t), text == "":
			case entity == nil:
				versioning = append(versioning, t)
			case literals[entity[1]]:
				found[t] = true
				tables[t.table] = true
			}
			return nil
		})
	others := slices.DeleteFunc(slices.Clone(entities), func(e source.Entity) bool { return slices.Contains(names, e.Name) })
	shared := newTriggerSet(s, others).rversions
	for _, t := range versioning {
		found[t] = tables[t.table] && len(shared[t.table]) == 0
	}
	return found, err
}
