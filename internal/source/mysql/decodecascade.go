package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// The binlog lacks the rows that a cascade changes, and they are gone or moved by the time that their parent's event is read.
// So the decoder listens to each table where a cascade can start. It names the records if the parent's row holds all that
// identifies them, and otherwise rereads the entity.

// addCascades runs again after each statement that defines a table on the way, which is how it learns of a new foreign key.
func (d *logDecoder) addCascades(ctx context.Context) error {
	set := newTriggerSet(d.source, d.entities)
	for _, e := range d.entities {
		tables, err := set.cascadeEnds(ctx, e)
		if err != nil {
			return err
		}
		for _, t := range tables {
			if err := d.addCascadesInto(ctx, set, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// cascadeEnds is capturedTables, but gives only the tables' names if the entity does not fit them now.
func (set *triggerSet) cascadeEnds(ctx context.Context, e source.Entity) ([]capturedTable, error) {
	tables, err := set.capturedTables(ctx, e)
	if _, broken := errors.AsType[*source.BrokenError](err); !broken {
		return tables, err
	}
	for _, sqlName := range e.Tables() {
		name, err := set.source.resolve(sqlName)
		if err != nil {
			return nil, err
		}
		tables = append(tables, capturedTable{table: &table{Table: name}, entity: e})
	}
	return tables, nil
}

func (d *logDecoder) addCascadesInto(ctx context.Context, set *triggerSet, t capturedTable) error {
	keys, err := set.catalog.allCascadingKeys(ctx, t.Table)
	if err != nil {
		return err
	}
	own, err := d.source.resolve(t.entity.Table)
	if err != nil {
		return err
	}
	var roots []mysqldb.Table
	for _, key := range keys {
		if slices.Contains(roots, key.parent) {
			continue
		}
		roots = append(roots, key.parent)
		root, err := set.table(ctx, key.parent.String())
		if _, unreadable := errors.AsType[*source.BrokenError](err); unreadable {
			root = &table{Table: key.parent}
		} else if err != nil {
			return err
		}
		c := newLoggedCascades(root, root.Table == own, t, keys)
		d.listen(ctx, root.Table, t.entity.Name, c.columns(), c.changes)
	}
	return nil
}

// allCascadingKeys is cascadingKeys with the keys whose parent is hidden or missing. The log shows such a parent's rows anyway.
func (c *catalog) allCascadingKeys(ctx context.Context, t mysqldb.Table) (keys []*foreignKey, err error) {
	tables := []mysqldb.Table{t}
	for i := 0; i < len(tables); i++ {
		child, err := c.definition(ctx, tables[i])
		if err != nil {
			return nil, err
		}
		for _, key := range child.keys {
			if !key.cascades() {
				continue
			}
			keys = append(keys, key)
			if !slices.Contains(tables, key.parent) {
				tables = append(tables, key.parent)
			}
		}
	}
	return keys, nil
}

// loggedCascades are the ways from a row of one table into a captured table.
type loggedCascades struct {
	end    capturedTable
	routes []cascadeRoute
}

// cascadeRoute is one step that ends at the captured table.
type cascadeRoute struct {
	last   *step
	setOff source.Op // what must happen to the root's row
	guard  []string  // the root's columns, of which an update must change one

	// origins has the root's column for each that identifies the rows that are reached. It is nil if the root lacks one.
	origins []string
	follows bool // the rows take the root's new values
}

func newLoggedCascades(root *table, rootIsOwn bool, end capturedTable, keys []*foreignKey) *loggedCascades {
	c := &loggedCascades{end: end}
	for _, op := range []source.Op{source.Delete, source.Update} {
		for _, last := range cascadeFrom(root.Table, op == source.Delete, keys) {
			if last.key.child != end.Table {
				continue
			}
			route := cascadeRoute{last: last, setOff: op, follows: op == source.Update}
			for _, s := range append(last.earlier(), last) {
				if s.first {
					route.guard = append(route.guard, s.key.referenced...)
				}
				route.follows = route.follows && s.action == cascade
			}
			origins := originColumns(last.chain(), end.identity)
			if rootIsOwn && end.isDetail(origins) {
				continue
			}
			if sameText(root, origins, end.identity) {
				route.origins = origins
			}
			c.routes = append(c.routes, route)
		}
	}
	return c
}

// originColumns traces columns back through a chain of keys to the table where it starts. It returns nil if one does not come from there.
func originColumns(chain []*step, columns []mysqldb.Column) (origins []string) {
	if len(chain) == 0 {
		return nil
	}
	for _, c := range columns {
		name := c.Name
		for _, s := range slices.Backward(chain) {
			at := slices.IndexFunc(s.key.columns, func(column string) bool { return strings.EqualFold(column, name) })
			if at < 0 {
				return nil
			}
			name = s.key.referenced[at]
		}
		origins = append(origins, name)
	}
	return origins
}

// isDetail reports whether a watch's rows belong to the record of the row, in the entity's own table, that sets off the cascade.
// That row's event names the record already.
func (t capturedTable) isDetail(origins []string) bool {
	if t.watch == nil || t.watch.Keys != "" || t.entity.Computed || len(origins) == 0 {
		return false
	}
	return slices.EqualFunc(origins, t.entity.Schema.Key, strings.EqualFold)
}

// sameText reports whether the columns are sure to have the text of their origins. Under a collation, equal values may be
// spelled differently.
func sameText(root *table, origins []string, columns []mysqldb.Column) bool {
	return slices.EqualFunc(origins, columns, func(name string, c mysqldb.Column) bool {
		origin, exists := root.column(name)
		sameType := mysqldb.BaseType(origin.Type) == mysqldb.BaseType(c.Type) && origin.Kind == c.Kind
		isInteger := strings.HasSuffix(mysqldb.BaseType(c.Type), "int") // whose display width may differ
		return exists && sameType && (isInteger || origin.Type == c.Type) && c.Collation == ""
	})
}

func (c *loggedCascades) columns() (names []string) {
	for _, route := range c.routes {
		names = append(names, route.origins...)
	}
	return names
}

// changes may name a record that the cascade did not reach, since the log does not say whether the row had children.
func (c *loggedCascades) changes(_ context.Context, row rowChange) (changes []source.Change, err error) {
	for _, route := range c.routes {
		if row.op != route.setOff {
			continue
		}
		differs, known := row.differs(route.guard)
		if known && !differs {
			continue
		}
		if route.origins == nil {
			return []source.Change{everyRecord(c.end.entity)}, nil
		}
		reached, err := c.reached(route, row)
		if err != nil {
			return nil, err
		}
		changes = append(changes, reached...)
	}
	return changes, nil
}

// reached returns the changes of the rows that a route reaches, which the root's row identifies.
func (c *loggedCascades) reached(route cascadeRoute, row rowChange) ([]source.Change, error) {
	e := c.end.entity
	after := logRow{}
	if route.follows {
		after = row.new
	}
	oldKey, oldKnown := row.old.key(route.origins)
	newKey, newKnown := after.key(route.origins)
	switch {
	case !oldKnown || !newKnown:
		return []source.Change{everyRecord(e)}, nil
	case oldKey == nil: // no row refers to a NULL
		return nil, nil
	case c.end.watch != nil:
		return c.watched(oldKey, newKey)
	case newKey == nil:
		return []source.Change{{Entity: e.Name, Op: source.Delete, Key: oldKey}}, nil
	case !slices.Equal(oldKey, newKey):
		return []source.Change{{Entity: e.Name, Op: source.Delete, Key: oldKey}, {Entity: e.Name, Op: source.Insert, Key: newKey}}, nil
	case route.last.key.writesAny(e.Critical):
		return []source.Change{{Entity: e.Name, Op: source.Critical, Key: oldKey}}, nil
	}
	return []source.Change{{Entity: e.Name, Op: source.Update, Key: oldKey}}, nil
}

// watched returns the change of a watched table's rows, given the values that the watch uses. Rows that are gone have none after.
func (c *loggedCascades) watched(before, after []string) ([]source.Change, error) {
	image := func(values []string) map[string]string {
		named := map[string]string{}
		for i, value := range values {
			named[strings.ToLower(c.end.identity[i].Name)] = value
		}
		return named
	}
	change := source.Change{Entity: c.end.entity.Name, Op: source.Delete, Table: c.end.watch.Table}
	images := map[string]map[string]string{"old": image(before)}
	if after != nil {
		change.Op = source.Update
		images["new"] = image(after)
	}
	values, err := json.Marshal(images, json.Deterministic(true))
	change.Values = string(values)
	return []source.Change{change}, err
}
