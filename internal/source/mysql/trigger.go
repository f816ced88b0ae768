package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/schema"
)

var templates = template.Must(template.ParseFS(schema.MySQLCapture, "mysql/*.tmpl"))

// trigger identifies a trigger. Its name ends in a hash of its definition, so a changed trigger has a new name and can be
// created before the old one is dropped.
type trigger struct {
	name  string
	table mysqldb.Table
}

// wantedTrigger is a trigger that an entity needs.
type wantedTrigger struct {
	trigger
	entity, when, body string
}

// body is the data for the template "change".
type body struct {
	Work, Entity string // the work table, and the entity's name as a literal
	Fallback     int    // the type of the change to every record that the trigger inserts if it cannot read its row
	Rows         []workRow
}

// triggerSet gathers the triggers of a hub.
type triggerSet struct {
	source    *Source
	rversions map[mysqldb.Table][]string
	triggers  []wantedTrigger
}

func (s *Source) triggers(ctx context.Context, entities []source.Entity) ([]wantedTrigger, error) {
	set := newTriggerSet(s, entities)
	for _, e := range entities {
		if err := set.addEntity(ctx, e); err != nil {
			return nil, err
		}
	}
	return set.triggers, nil
}

func newTriggerSet(s *Source, entities []source.Entity) *triggerSet {
	set := &triggerSet{source: s, rversions: map[mysqldb.Table][]string{}}
	for _, e := range entities {
		if name, err := s.resolve(e.Table); err == nil && e.RVersion != "" {
			columns := append(set.rversions[name], mysqldb.Quote(e.RVersion))
			slices.Sort(columns)
			set.rversions[name] = slices.Compact(columns)
		}
	}
	return set
}

func (set *triggerSet) addEntity(ctx context.Context, e source.Entity) error {
	if e.Events {
		return nil
	}
	t, err := set.source.table(ctx, set.source.db, e.Table)
	if err != nil {
		return err
	}
	if err := set.addOwn(e, t); err != nil {
		return err
	}
	for _, w := range e.Watch {
		watchedTable, err := set.source.table(ctx, set.source.db, w.Table)
		if err != nil {
			return err
		}
		rows, err := watchRows(e, w, watchedTable)
		if err != nil {
			return err
		}
		if err := set.addCaptureTriggers(e, watchedTable, rows); err != nil {
			return err
		}
	}
	return nil
}

func (set *triggerSet) addOwn(e source.Entity, t *table) error {
	if e.Computed {
		return nil
	}
	own, err := ownRows(e, t)
	if err != nil {
		return err
	}
	if err := set.addCaptureTriggers(e, t, own); err != nil {
		return err
	}
	if e.RVersion == "" {
		return nil
	}
	return set.addRVersion(e, t)
}

func (set *triggerSet) addCaptureTriggers(e source.Entity, t *table, rows rowsByStatement) error {
	// An unqualified name lets a dump be restored under another database's name.
	work := mysqldb.Table{Name: "tidings_change"}
	if t.Database != set.source.database {
		work.Database = set.source.database
	}
	for i, row := range rows["UPDATE"] {
		rows["UPDATE"][i].When = and(set.byApplication(t), row.When)
	}
	for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
		data := body{Work: work.String(), Entity: mysqldb.Literal(e.Name), Fallback: source.Update.Type(e.Code), Rows: rows[event]}
		var text strings.Builder
		if err := templates.ExecuteTemplate(&text, "change", data); err != nil {
			return err
		}
		set.add(e, t, e.Name, "AFTER "+event, text.String())
	}
	return nil
}

func (set *triggerSet) addRVersion(e source.Entity, t *table) error {
	columns, err := t.pick("rversion", []string{e.RVersion})
	if err != nil {
		return err
	}
	c := columns[0]
	if base := mysqldb.BaseType(c.Type); base != "bigint" && base != "int" || c.Generated || slices.Contains(e.Schema.Key, e.RVersion) {
		return source.Broken(`"rversion" names column %q (%s); it must be a plain BIGINT column outside the key`, c.Name, c.Type)
	}
	for _, event := range []string{"INSERT", "UPDATE"} {
		var text strings.Builder
		data := struct{ Column, When string }{Column: quoted(c), When: set.byApplication(t)}
		if err := templates.ExecuteTemplate(&text, "rversion "+event, data); err != nil {
			return err
		}
		set.add(e, t, "rversion", "BEFORE "+event, text.String())
	}
	return nil
}

// byApplication returns an SQL condition that is false for the update with which the hub turns an rversion odd.
func (set *triggerSet) byApplication(t *table) string {
	if len(set.rversions[t.Table]) == 0 {
		return ""
	}
	return fmt.Sprintf("(%s IS NULL OR (%s) IS NOT TRUE)", hubVariable, joinEach(set.rversions[t.Table], " OR ", func(c string) string {
		return fmt.Sprintf("NEW.%[1]s = OLD.%[1]s + 1 AND OLD.%[1]s %% 2 = 0", c)
	}))
}

var notInName = regexp.MustCompile(`[^a-z0-9_]`)

// add names a trigger and adds it, unless another entity of the same table has added it already.
func (set *triggerSet) add(e source.Entity, t *table, label, when, text string) {
	sum := sha256.Sum256([]byte(t.Name + "\x00" + when + "\x00" + text))
	_, event, _ := strings.Cut(strings.ToLower(when), " ")
	name := fmt.Sprintf("%s%.30s_%s_%x", set.source.prefix(t.Database), notInName.ReplaceAllString(label, "_"), event, sum[:4])
	w := wantedTrigger{trigger: trigger{name: name, table: t.Table}, entity: e.Name, when: when, body: text}
	if !slices.ContainsFunc(set.triggers, func(other wantedTrigger) bool { return other.trigger == w.trigger }) {
		set.triggers = append(set.triggers, w)
	}
}

// prefix returns the start of this hub's trigger names in a database. Another database may have a hub of its own, so
// there the prefix includes a hash of this hub's database.
func (s *Source) prefix(database string) string {
	if database == s.database {
		return "tidings_"
	}
	sum := sha256.Sum256([]byte(s.database))
	return fmt.Sprintf("tidings%x_", sum[:4])
}
