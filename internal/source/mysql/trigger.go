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
	foreignKeys        []string // those of the captured table whose cascades it records, if that is its job
	referenced         []string // the columns whose new values it must see before they set off a cascade
}

// body is the data for the templates "change" and "cascade".
type body struct {
	Work, Entity string // the work table, and the entity's name as a literal
	Fallback     int    // the type of the change to every record that the trigger inserts if it cannot read its row
	Rows         []workRow
	Cascades     []cascadeInsert
	Locked       []string // the tables that Cascades read, with their aliases
}

// triggerSet gathers the triggers of a hub.
type triggerSet struct {
	source    *Source
	rversions map[mysqldb.Table][]string
	tables    map[string]*table
	catalog   *catalog
	grants    []string // the user's, once they are needed

	triggers  []wantedTrigger
	forbidden []wantedTrigger // for cascades, on tables where the user lacks TRIGGER
	hidden    []mysqldb.Table // where a cascade may start or pass, and whose definition the user cannot read
}

func newTriggerSet(s *Source, entities []source.Entity) *triggerSet {
	set := &triggerSet{
		source:    s,
		rversions: map[mysqldb.Table][]string{},
		tables:    map[string]*table{},
		catalog:   &catalog{db: s.db, definitions: map[mysqldb.Table]definition{}},
	}
	for _, e := range entities {
		if name, err := s.resolve(e.Table); err == nil && e.RVersion != "" {
			columns := append(set.rversions[name], mysqldb.Quote(e.RVersion))
			slices.Sort(columns)
			set.rversions[name] = slices.Compact(columns)
		}
	}
	return set
}

// reset empties the set, and keeps what it has read from the server.
func (set *triggerSet) reset() {
	set.triggers = nil
	set.forbidden = nil
	set.hidden = nil
}

// table reads each table once.
func (set *triggerSet) table(ctx context.Context, sqlName string) (*table, error) {
	if t, ok := set.tables[sqlName]; ok {
		return t, nil
	}
	t, err := set.source.table(ctx, set.source.db, sqlName)
	if err != nil {
		return nil, err
	}
	set.tables[sqlName] = t
	return t, nil
}

func (set *triggerSet) addEntity(ctx context.Context, e source.Entity) error {
	if e.Events {
		return nil
	}
	if set.source.capturesLog() {
		return set.addForLog(ctx, e)
	}
	if err := set.addTables(ctx, e); err != nil {
		return err
	}
	return set.addCascades(ctx, e)
}

// addTables adds the triggers on an entity's own table and on those that it watches.
func (set *triggerSet) addTables(ctx context.Context, e source.Entity) error {
	t, err := set.table(ctx, e.Table)
	if err != nil {
		return err
	}
	if err := set.addOwn(e, t); err != nil {
		return err
	}
	for _, w := range e.Watch {
		watchedTable, err := set.table(ctx, w.Table)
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

// newBody starts the body of an entity's trigger on a table.
func (set *triggerSet) newBody(e source.Entity, t *table) body {
	// An unqualified name lets a dump be restored under another database's name.
	work := mysqldb.Table{Name: "tidings_change"}
	if t.Database != set.source.database {
		work.Database = set.source.database
	}
	return body{Work: work.String(), Entity: mysqldb.Literal(e.Name), Fallback: source.Update.Type(e.Code)}
}

func (set *triggerSet) addCaptureTriggers(e source.Entity, t *table, rows rowsByStatement) error {
	for i, row := range rows["UPDATE"] {
		rows["UPDATE"][i].When = and(set.byApplication(t), row.When)
	}
	for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
		data := set.newBody(e, t)
		data.Rows = rows[event]
		var text strings.Builder
		if err := templates.ExecuteTemplate(&text, "change", data); err != nil {
			return err
		}
		set.add(set.newTrigger(e, t, e.Name, "AFTER "+event, text.String()))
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
		set.add(set.newTrigger(e, t, "rversion", "BEFORE "+event, text.String()))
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

func (set *triggerSet) newTrigger(e source.Entity, t *table, label, when, text string) wantedTrigger {
	sum := sha256.Sum256([]byte(t.Name + "\x00" + when + "\x00" + text))
	_, event, _ := strings.Cut(strings.ToLower(when), " ")
	name := fmt.Sprintf("%s%.30s_%s_%x", set.source.prefix(t.Database), notInName.ReplaceAllString(label, "_"), event, sum[:4])
	return wantedTrigger{trigger: trigger{name: name, table: t.Table}, entity: e.Name, when: when, body: text}
}

// add adds a trigger, unless another entity of the same table has added it already.
func (set *triggerSet) add(w wantedTrigger) {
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
