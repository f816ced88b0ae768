package mysql

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/schema"
)

var ownTables = []string{"tidings_change", "tidings_change_archive", "tidings_capture"}

// sessionSettings is a plan's first statement. A trigger keeps the character set and sql_mode that it was created under.
const sessionSettings = "SET NAMES utf8mb4, sql_mode = " + sqlMode + ", lock_wait_timeout = 1"

// Script joins a plan's statements for the mysql client, which would end a trigger at the first
// semicolon in its body.
func (*Source) Script(statements []string) string {
	if len(statements) == 0 {
		return ""
	}
	return "DELIMITER ;;\n" + strings.Join(statements, ";;\n") + ";;\nDELIMITER ;\n"
}

// Plan makes new triggers before it drops old ones: a change may be logged twice, but none is missed.
func (s *Source) Plan(ctx context.Context, entities []source.Entity) ([]string, error) {
	return s.plan(ctx, entities, anyTrigger)
}

func anyTrigger(trigger) bool { return true }

func (s *Source) plan(ctx context.Context, entities []source.Entity, mayDrop func(trigger) bool) ([]string, error) {
	statements, err := s.planTables(ctx)
	if err != nil {
		return nil, err
	}
	emit, err := s.planEmit(ctx, entities)
	if err != nil {
		return nil, err
	}
	owners, err := s.ownership(ctx)
	if err != nil {
		return nil, err
	}
	emit, err = owners.planEmitDefiner(ctx, emit, entities)
	if err != nil {
		return nil, err
	}
	statements = append(statements, emit...)
	set := newTriggerSet(s, entities)
	for _, e := range entities {
		if err := set.addEntity(ctx, e); err != nil {
			return nil, fmt.Errorf("entity %s: %w", e.Name, err)
		}
	}
	visible, err := s.visibleTriggers(ctx)
	if err != nil {
		return nil, err
	}
	triggers, err := s.planTriggers(ctx, owners, set.triggers, visible, mayDrop)
	if err != nil {
		return nil, err
	}
	return owners.completePlan(append(statements, triggers...)), nil
}

// planTriggers creates the wanted triggers, and then drops those of the other visible ones that mayDrop allows.
func (s *Source) planTriggers(
	ctx context.Context, owners *ownership, wanted []wantedTrigger, visible []trigger, mayDrop func(trigger) bool,
) (statements []string, err error) {
	stale := slices.Clone(visible)
	for _, w := range wanted {
		exists, err := s.exists(ctx, w.trigger, stale)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(stale, w.sameName); i >= 0 {
			if !exists { // RENAME TABLE has moved it to another table
				statements = append(statements, s.drop(stale[i]))
			}
			stale = slices.Delete(stale, i, i+1)
		}
		tooEarly, err := s.runsTooEarly(ctx, w)
		if err != nil {
			return nil, err
		}
		if exists && !tooEarly {
			statements = append(statements, owners.handOverTrigger(w)...)
			continue
		}
		if err := owners.checkDefiner(w.trigger); err != nil {
			return nil, err
		}
		if tooEarly {
			statements = append(statements, owners.recreateTrigger(w)...)
			continue
		}
		statements = append(statements, owners.createTrigger(w))
	}
	for _, t := range stale {
		if mayDrop(t) {
			statements = append(statements, s.drop(t))
		}
	}
	return statements, nil
}

// completePlan puts before the statements what they need to run.
func (o *ownership) completePlan(statements []string) []string {
	statements = append(o.planRole(statements), statements...)
	if len(statements) == 0 {
		return nil
	}
	return append([]string{sessionSettings}, statements...)
}

// planTables creates the hub's missing tables and its row in tidings_capture. It refuses a database of another hub.
func (s *Source) planTables(ctx context.Context) (statements []string, err error) {
	missing, err := s.missingTables(ctx)
	if err != nil {
		return nil, err
	}
	if slices.Contains(missing, "tidings_change") && !slices.Contains(missing, "tidings_capture") {
		// Changes were lost with the work table. A new token invalidates every earlier position.
		statements = append(statements, "UPDATE tidings_capture SET token = UUID()")
	}
	for _, name := range missing {
		ddl, err := schema.MySQLCapture.ReadFile("mysql/" + name + ".sql")
		if err != nil {
			return nil, err
		}
		statements = append(statements, strings.TrimSpace(string(ddl)))
	}
	insertState := fmt.Sprintf("INSERT IGNORE INTO tidings_capture (only_row, format, hub, token) VALUES (1, %d, %s, UUID())",
		captureFormat, mysqldb.Literal(s.hub))
	if slices.Contains(missing, "tidings_capture") {
		return append(statements, insertState), nil
	}
	_, err = s.state(ctx, s.db, "")
	if errors.Is(err, errNotInstalled) {
		return append(statements, insertState), nil
	}
	return statements, err
}

func (s *Source) missingTables(ctx context.Context) ([]string, error) {
	present, err := queryStrings(ctx, s.db, `SELECT table_name FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_name LIKE 'tidings%'`)
	return slices.DeleteFunc(slices.Clone(ownTables), func(name string) bool { return slices.Contains(present, name) }), err
}

// qualifiedName quotes a name, and qualifies it with its database unless that is the source's own.
func (s *Source) qualifiedName(database, name string) string {
	if database == s.database {
		database = ""
	}
	return mysqldb.Table{Database: database, Name: name}.String()
}

func (s *Source) drop(t trigger) string {
	return "DROP TRIGGER IF EXISTS " + s.qualifiedName(t.table.Database, t.name)
}

func (t trigger) sameName(other trigger) bool {
	return t.name == other.name && t.table.Database == other.table.Database
}

// triggerSuffix also matches the copies that gh-ost makes, to whose names it appends a suffix of the user's choice.
var triggerSuffix = regexp.MustCompile(`_(insert|update|delete)_[0-9a-f]{8}\w*$`)

func (s *Source) isOwn(t trigger) bool {
	return strings.HasPrefix(t.name, s.prefix(t.table.Database)) && triggerSuffix.MatchString(t.name)
}

// visibleTriggers returns the hub's triggers on the tables where the user has the TRIGGER privilege.
func (s *Source) visibleTriggers(ctx context.Context) (found []trigger, err error) {
	var t trigger
	err = forEachRow(ctx, s.db, `SELECT trigger_name, event_object_schema, event_object_table FROM information_schema.triggers
		WHERE trigger_name LIKE 'tidings%' ORDER BY 2, 1`,
		[]any{&t.name, &t.table.Database, &t.table.Name}, func() error {
			if s.isOwn(t) {
				found = append(found, t)
			}
			return nil
		})
	return found, err
}

// exists reports whether a trigger exists, even one that an administrator created and that the user may not see.
func (s *Source) exists(ctx context.Context, t trigger, visible []trigger) (bool, error) {
	if i := slices.IndexFunc(visible, t.sameName); i >= 0 {
		return visible[i] == t, nil
	}
	return s.nameExists(ctx, s.db, t)
}

// nameExists reports whether any table has a trigger of this name. SHOW CREATE TRIGGER gives different errors for a hidden
// trigger and a missing one.
func (s *Source) nameExists(ctx context.Context, q mysqldb.Querier, t trigger) (bool, error) {
	rows, err := q.QueryContext(ctx, "SHOW CREATE TRIGGER "+s.qualifiedName(t.table.Database, t.name))
	switch mysqldb.Code(err) {
	case errNoTrigger:
		return false, nil
	case errNeedsPrivilege, errTableDenied:
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return true, rows.Close()
}

// Install runs the plan.
func (s *Source) Install(ctx context.Context, entities []source.Entity) error {
	return s.install(ctx, entities, anyTrigger)
}

func (s *Source) install(ctx context.Context, entities []source.Entity, mayDrop func(trigger) bool) error {
	if err := s.requireLog(ctx, entities); err != nil {
		return err
	}
	return s.alter(ctx, lockAttempts, func() ([]string, error) { return s.plan(ctx, entities, mayDrop) })
}

// Uninstall drops the triggers first, since they cannot work without the tables.
func (s *Source) Uninstall(ctx context.Context) error {
	return s.alter(ctx, lockAttempts, func() (statements []string, err error) {
		if _, err := s.planTables(ctx); err != nil { // it refuses to touch another hub's capture
			return nil, err
		}
		statements, err = s.planDropEmit(ctx)
		if err != nil {
			return nil, err
		}
		triggers, err := s.visibleTriggers(ctx)
		if err != nil {
			return nil, err
		}
		for _, t := range triggers {
			statements = append(statements, s.drop(t))
		}
		owners, err := s.ownership(ctx)
		if err != nil {
			return nil, err
		}
		role, err := owners.dropRole(ctx)
		if err != nil {
			return nil, err
		}
		statements = append(statements, role...)
		return append(statements, "DROP TABLE IF EXISTS "+strings.Join(ownTables, ", ")), nil
	})
}
