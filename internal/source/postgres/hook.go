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
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/schema"
)

var bodies = template.Must(template.ParseFS(schema.Postgres, "postgres/statement.sql", "postgres/row.sql", "postgres/rversion.sql", "postgres/emit.sql"))

// hook is one trigger function with its triggers on one table.
type hook struct {
	entity   string
	table    table
	function string
	clauses  string
	body     string
	triggers []trigger
}

type trigger struct {
	name   string
	event  string // what stands before ON
	level  string // what stands after the table
	always bool   // it fires under session_replication_role = replica too
}

// hooksOf returns what an entity needs. rversions holds the rversion columns of each table.
func hooksOf(e source.Entity, tables map[string]table, rversions map[uint32][]string) ([]hook, error) {
	taps, err := ownTaps(e, tables[e.Table])
	if err != nil {
		return nil, err
	}
	for _, w := range e.Watch {
		t, err := watchTap(e, w, tables[w.Table])
		if err != nil {
			return nil, err
		}
		taps = append(taps, t)
	}
	var hooks []hook
	for _, t := range taps {
		for _, member := range t.table.family() {
			t.table = member
			t.Acknowledged = joined(rversions[member.oid], ", ", func(_ int, name string) string { return literal(name) })
			h, err := captureHook(t)
			if err != nil {
				return nil, err
			}
			hooks = append(hooks, h)
		}
	}
	if e.RVersion == "" {
		return hooks, nil
	}
	for _, member := range tables[e.Table].family() {
		h, err := rversionHook(e, member)
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, h)
	}
	return hooks, nil
}

// wantedHooks returns what all the entities need. It tells broken of each entity that the database
// no longer fits, and goes on if that returns nil.
func (s *Source) wantedHooks(ctx context.Context, entities []source.Entity, broken func(source.Entity, error) error) ([]hook, error) {
	tables, rversions := map[string]table{}, map[uint32][]string{}
	var found []source.Entity
	for _, e := range entities {
		if e.Events {
			continue
		}
		if err := s.transact(ctx, reading, func(tx pgx.Tx) error { return findTables(ctx, tx, e, tables) }); err != nil {
			if err := broken(e, err); err != nil {
				return nil, err
			}
			continue
		}
		if e.RVersion != "" {
			for _, t := range tables[e.Table].family() {
				rversions[t.oid] = slices.Compact(slices.Sorted(slices.Values(append(rversions[t.oid], e.RVersion))))
			}
		}
		found = append(found, e)
	}
	var all []hook
	for _, e := range found {
		hooks, err := hooksOf(e, tables, rversions)
		if err != nil {
			if err := broken(e, err); err != nil {
				return nil, err
			}
		}
		for _, h := range hooks { // entities may share an rversion
			if !slices.ContainsFunc(all, func(other hook) bool { return other.function == h.function }) {
				all = append(all, h)
			}
		}
	}
	return all, nil
}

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

func captureHook(t tap) (hook, error) {
	// A plan is kept for the session, so one made for a million rows would be compiled for each single row.
	h := hook{entity: t.entity.Name, table: t.table, clauses: "SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off" + t.pinned()}
	file := "statement.sql"
	h.triggers = []trigger{
		{name: "insert", event: "AFTER INSERT", level: "REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT"},
		{name: "update", event: "AFTER UPDATE", level: "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT"},
		{name: "delete", event: "AFTER DELETE", level: "REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT"},
	}
	// A virtual column's expression may fail, and only a row trigger reads all values where it can catch that.
	if t.table.byRow || len(t.virtual()) > 0 {
		file, h.triggers = "row.sql", []trigger{{name: "row", event: "AFTER INSERT OR UPDATE OR DELETE", level: "FOR EACH ROW"}}
	}
	h.triggers = append(h.triggers, trigger{name: "truncate", event: "AFTER TRUNCATE", level: "FOR EACH STATEMENT"})
	// The name changes with the kind of trigger, so that new ones are in place before the old go.
	name := objectName(t.entity.Name, t.table.name, t.watched, file)
	h.function = "capture_" + name
	for i := range h.triggers {
		h.triggers[i].name, h.triggers[i].always = "tidings_"+name+"_"+h.triggers[i].name, true
	}
	var body strings.Builder
	err := bodies.ExecuteTemplate(&body, file, t)
	h.body = h.heading(t.columns()) + body.String()
	return h, err
}

// rversionHook's trigger is named to fire after the table's own. On a replica it does not fire,
// since the rows come with their rversion.
func rversionHook(e source.Entity, t table) (hook, error) {
	name := objectName(e.RVersion, t.name)
	h := hook{
		entity: e.Name, table: t, function: "rversion_" + name, clauses: "SET search_path = pg_catalog, pg_temp",
		triggers: []trigger{{name: "zz_tidings_" + name, event: "BEFORE INSERT OR UPDATE", level: "FOR EACH ROW"}},
	}
	var body strings.Builder
	err := bodies.ExecuteTemplate(&body, "rversion.sql", struct{ Name, Column string }{literal(e.RVersion), identifier(e.RVersion)})
	columns, _ := pick(t.columns, []string{e.RVersion})
	h.body = h.heading(columns) + body.String()
	return h, err
}

// heading makes the body differ whenever the function must be replaced. Replacing it also makes
// open sessions forget the types that its columns had.
func (h hook) heading(columns []wire.Column) string {
	types := joined(columns, ",", func(_ int, c wire.Column) string {
		return string(c.Kind) + " " + typeModifier.ReplaceAllString(c.Type, "")
	})
	return "\n-- Made by tidings apply, version " + digest(h.clauses, types) + ".\n"
}

// objectName returns a name that needs no quoting, starts like the first part, and depends on all.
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

func (h hook) createFunction() []string {
	return []string{
		fmt.Sprintf("CREATE OR REPLACE FUNCTION tidings.%s() RETURNS trigger LANGUAGE plpgsql\n%s AS %s", h.function, h.clauses, dollarQuoted(h.body)),
		fmt.Sprintf("REVOKE ALL ON FUNCTION tidings.%s() FROM PUBLIC", h.function),
	}
}

func (h hook) createTrigger(t trigger) []string {
	statements := []string{fmt.Sprintf("CREATE OR REPLACE TRIGGER %s %s ON %s %s EXECUTE FUNCTION tidings.%s(%s)",
		t.name, t.event, h.table.name, t.level, h.function, literal(h.entity))}
	if t.always {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", h.table.name, t.name))
	}
	return statements
}
