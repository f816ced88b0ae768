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

var bodies = template.Must(template.ParseFS(schema.MySQLCapture, "mysql/*.tmpl"))

// trigger's name ends in a hash of its definition. A changed one is thus a new one, which can be
// made before the old is dropped.
type trigger struct {
	name  string
	table mysqldb.Table
}

// wanted is a trigger that an entity needs.
type wanted struct {
	trigger
	entity, when, body string
}

// body fills the template "change".
type body struct {
	Work, Entity string
	Fallback     int
	Rows         []logging
}

// triggerSet gathers the triggers of a hub.
type triggerSet struct {
	source    *Source
	rversions map[mysqldb.Table][]string
	list      []wanted
}

func (s *Source) triggers(ctx context.Context, entities []source.Entity) ([]wanted, error) {
	set := newTriggerSet(s, entities)
	for _, e := range entities {
		if err := set.addEntity(ctx, e); err != nil {
			return nil, err
		}
	}
	return set.list, nil
}

func newTriggerSet(s *Source, entities []source.Entity) *triggerSet {
	set := &triggerSet{source: s, rversions: map[mysqldb.Table][]string{}}
	for _, e := range entities {
		if name, err := s.resolve(e.Table); err == nil && e.RVersion != "" {
			set.rversions[name] = slices.Compact(slices.Sorted(slices.Values(append(set.rversions[name], mysqldb.Quote(e.RVersion)))))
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
		if t, err = set.source.table(ctx, set.source.db, w.Table); err != nil {
			return err
		}
		watched, err := watchEvents(e, w, t)
		if err == nil {
			err = set.addEvents(e, t, watched)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (set *triggerSet) addOwn(e source.Entity, t *table) error {
	if e.Computed {
		return nil
	}
	own, err := ownEvents(e, t)
	if err == nil {
		err = set.addEvents(e, t, own)
	}
	if err == nil && e.RVersion != "" {
		err = set.addRVersion(e, t)
	}
	return err
}

func (set *triggerSet) addEvents(e source.Entity, t *table, rows events) error {
	// An unqualified name lets a dump be restored under another database's name.
	work := mysqldb.Table{Name: "tidings_change"}
	if t.Database != set.source.database {
		work.Database = set.source.database
	}
	for i, row := range rows["UPDATE"] {
		rows["UPDATE"][i].When = and(set.byApplication(t), row.When)
	}
	for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
		data := body{work.String(), mysqldb.Literal(e.Name), source.Update.Type(e.Code), rows[event]}
		var text strings.Builder
		if err := bodies.ExecuteTemplate(&text, "change", data); err != nil {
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
		if err := bodies.ExecuteTemplate(&text, "rversion "+event, struct{ Column, When string }{quoted(c), set.byApplication(t)}); err != nil {
			return err
		}
		set.add(e, t, "rversion", "BEFORE "+event, text.String())
	}
	return nil
}

// byApplication is false for the update with which the hub turns an rversion odd.
func (set *triggerSet) byApplication(t *table) string {
	if len(set.rversions[t.Table]) == 0 {
		return ""
	}
	return fmt.Sprintf("(%s IS NULL OR (%s) IS NOT TRUE)", hubVariable, list(set.rversions[t.Table], " OR ", func(c string) string {
		return fmt.Sprintf("NEW.%[1]s = OLD.%[1]s + 1 AND OLD.%[1]s %% 2 = 0", c)
	}))
}

var notInName = regexp.MustCompile(`[^a-z0-9_]`)

// add skips a trigger that another entity of the table has asked for.
func (set *triggerSet) add(e source.Entity, t *table, label, when, text string) {
	sum := sha256.Sum256([]byte(t.Name + "\x00" + when + "\x00" + text))
	_, event, _ := strings.Cut(strings.ToLower(when), " ")
	name := fmt.Sprintf("%s%.30s_%s_%x", set.source.prefix(t.Database), notInName.ReplaceAllString(label, "_"), event, sum[:4])
	w := wanted{trigger{name, t.Table}, e.Name, when, text}
	if !slices.ContainsFunc(set.list, func(other wanted) bool { return other.trigger == w.trigger }) {
		set.list = append(set.list, w)
	}
}

// prefix starts the names of this hub's triggers in a database. In any but its own, which may have
// a hub too, it tells whose they are.
func (s *Source) prefix(database string) string {
	if database == s.database {
		return "tidings_"
	}
	sum := sha256.Sum256([]byte(s.database))
	return fmt.Sprintf("tidings%x_", sum[:4])
}
