package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/schema"
)

var templates = template.Must(template.ParseFS(schema.Postgres,
	"postgres/statement.sql", "postgres/row.sql", "postgres/rversion.sql", "postgres/emit.sql"))

// triggerFunction is one trigger function with its triggers on one table.
type triggerFunction struct {
	entity   string
	table    table
	name     string // in schema tidings
	clauses  string // of CREATE FUNCTION, such as SET
	body     string
	triggers []trigger
}

type trigger struct {
	name   string
	event  string // the clause before ON, such as AFTER INSERT
	level  string // the clause after the table, such as FOR EACH ROW
	always bool   // it fires under session_replication_role = replica too
}

// functionsOf returns the trigger functions that an entity needs. rversions lists the rversion columns of each table, by oid.
func functionsOf(e source.Entity, tables map[string]table, rversions map[uint32][]string) ([]triggerFunction, error) {
	captures, err := ownCaptures(e, tables[e.Table])
	if err != nil {
		return nil, err
	}
	for _, w := range e.Watch {
		t, err := watchCapture(e, w, tables[w.Table])
		if err != nil {
			return nil, err
		}
		captures = append(captures, t)
	}
	var functions []triggerFunction
	for _, t := range captures {
		for _, member := range t.table.withDescendants() {
			t.table = member
			t.Acknowledged = joinEach(rversions[member.oid], ", ", func(_ int, name string) string { return pgdb.Literal(name) })
			fn, err := captureFunction(t)
			if err != nil {
				return nil, err
			}
			functions = append(functions, fn)
		}
	}
	if e.RVersion == "" {
		return functions, nil
	}
	for _, member := range tables[e.Table].withDescendants() {
		fn, err := rversionFunction(e, member)
		if err != nil {
			return nil, err
		}
		functions = append(functions, fn)
	}
	return functions, nil
}

// wantedFunctions returns the trigger functions that all the entities need. It calls broken for each entity that no longer
// fits the database, and skips that entity if broken returns nil.
func (s *Source) wantedFunctions(
	ctx context.Context, entities []source.Entity, broken func(source.Entity, error) error,
) ([]triggerFunction, error) {
	tables := map[string]table{}
	rversions := map[uint32][]string{}
	var found []source.Entity
	for _, e := range entities {
		if e.Events {
			continue
		}
		if err := s.transact(ctx, beginRead, func(tx pgx.Tx) error { return findTables(ctx, tx, e, tables) }); err != nil {
			if err := broken(e, err); err != nil {
				return nil, err
			}
			continue
		}
		if e.RVersion != "" {
			for _, t := range tables[e.Table].withDescendants() {
				columns := append(rversions[t.oid], e.RVersion)
				slices.Sort(columns)
				rversions[t.oid] = slices.Compact(columns)
			}
		}
		found = append(found, e)
	}
	var all []triggerFunction
	for _, e := range found {
		functions, err := functionsOf(e, tables, rversions)
		if err != nil {
			if err := broken(e, err); err != nil {
				return nil, err
			}
		}
		for _, fn := range functions { // entities may share an rversion
			if s.readsLog() && strings.HasPrefix(fn.name, "capture_") {
				continue
			}
			if !slices.ContainsFunc(all, func(other triggerFunction) bool { return other.name == fn.name }) {
				all = append(all, fn)
			}
		}
	}
	return all, nil
}

// findTables adds an entity's tables to tables, unless they are there already.
func findTables(ctx context.Context, tx pgx.Tx, e source.Entity, tables map[string]table) error {
	for _, name := range e.Tables() {
		if _, known := tables[name]; !known {
			t, err := findTable(ctx, tx, name)
			if err != nil {
				return err
			}
			tables[name] = t
		}
	}
	return nil
}

// captureFunction returns the function that writes a table's changes to the work table.
func captureFunction(t tableCapture) (triggerFunction, error) {
	// JIT is off because a session keeps its plans: one made for a million rows would be compiled again for each single row.
	clauses := "SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off" + t.settingClauses()
	fn := triggerFunction{entity: t.entity.Name, table: t.table, clauses: clauses}
	file := "statement.sql"
	fn.triggers = []trigger{
		{name: "insert", event: "AFTER INSERT", level: "REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT"},
		{name: "update", event: "AFTER UPDATE", level: "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT"},
		{name: "delete", event: "AFTER DELETE", level: "REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT"},
	}
	// A virtual column's expression may fail, and only a row trigger reads all values where it can catch that.
	if t.table.byRow || len(t.virtual()) > 0 {
		file = "row.sql"
		fn.triggers = []trigger{{name: "row", event: "AFTER INSERT OR UPDATE OR DELETE", level: "FOR EACH ROW"}}
	}
	fn.triggers = append(fn.triggers, trigger{name: "truncate", event: "AFTER TRUNCATE", level: "FOR EACH STATEMENT"})
	// The name changes with the kind of trigger, so that new ones are in place before the old go.
	name := objectName(t.entity.Name, t.table.name, t.watched, file)
	fn.name = "capture_" + name
	for i := range fn.triggers {
		fn.triggers[i].name = "tidings_" + name + "_" + fn.triggers[i].name
		fn.triggers[i].always = true
	}
	var body strings.Builder
	err := templates.ExecuteTemplate(&body, file, t)
	fn.body = fn.heading(t.columns()) + body.String()
	return fn, err
}

// rversionFunction returns the function that advances rversion on each write. Triggers fire in name order, so its name puts
// it after the table's own. It does not fire on a replica, where rows arrive with their rversion.
func rversionFunction(e source.Entity, t table) (triggerFunction, error) {
	name := objectName(e.RVersion, t.name)
	fn := triggerFunction{
		entity: e.Name, table: t, name: "rversion_" + name, clauses: "SET search_path = pg_catalog, pg_temp",
		triggers: []trigger{{name: "zz_tidings_" + name, event: "BEFORE INSERT OR UPDATE", level: "FOR EACH ROW"}},
	}
	var body strings.Builder
	data := struct{ Name, Column string }{Name: pgdb.Literal(e.RVersion), Column: identifier(e.RVersion)}
	err := templates.ExecuteTemplate(&body, "rversion.sql", data)
	columns, _ := pick(t.columns, []string{e.RVersion})
	fn.body = fn.heading(columns) + body.String()
	return fn, err
}

// heading returns a comment with a hash of the function's clauses and column types, so that comparing bodies is enough
// to detect an outdated function. Replacing the function also makes open sessions drop the column types that they cached.
func (fn triggerFunction) heading(columns []wire.Column) string {
	types := joinEach(columns, ",", func(_ int, c wire.Column) string {
		return string(c.Kind) + " " + typeModifier.ReplaceAllString(c.Type, "")
	})
	return "\n-- Made by tidings apply, version " + digest(fn.clauses, types) + ".\n"
}

// objectName returns a name that needs no quoting: the first part, simplified, and a hash of all parts.
func objectName(parts ...string) string {
	plain := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(parts[0]))
	return fmt.Sprintf("%.30s_%s", plain, digest(parts...))
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func dollarQuoted(body string) string {
	tag := "$body$"
	for strings.Contains(body, tag) {
		tag = "$_" + tag[1:]
	}
	return tag + body + tag
}

func (fn triggerFunction) createFunction() []string {
	return []string{
		fmt.Sprintf("CREATE OR REPLACE FUNCTION tidings.%s() RETURNS trigger LANGUAGE plpgsql\n%s AS %s",
			fn.name, fn.clauses, dollarQuoted(fn.body)),
		fmt.Sprintf("REVOKE ALL ON FUNCTION tidings.%s() FROM PUBLIC", fn.name),
	}
}

func (fn triggerFunction) createTrigger(t trigger) []string {
	statements := []string{fmt.Sprintf("CREATE OR REPLACE TRIGGER %s %s ON %s %s EXECUTE FUNCTION tidings.%s(%s)",
		t.name, t.event, fn.table.name, t.level, fn.name, pgdb.Literal(fn.entity))}
	if t.always {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", fn.table.name, t.name))
	}
	return statements
}
