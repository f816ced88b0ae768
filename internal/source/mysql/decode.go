package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// logDecoder turns the binlog's events into the changes that triggers would have noted. Whatever it cannot read for sure
// becomes a change to every record of the entity. It fails only if it cannot ask the server. One goroutine uses it.
type logDecoder struct {
	source   *Source
	entities []source.Entity

	foldsCase bool              // lower_case_table_names is on
	charsets  map[uint64]string // by the id of a collation
	tables    map[mysqldb.Table]*loggedTable
	programs  *programCatalog

	// dismissed holds the captured databases in which a logged statement may have run a program.
	dismissed map[string]bool
}

// loggedTable is a table whose rows some entity depends on.
type loggedTable struct {
	name      mysqldb.Table
	listeners []listener
	rversions []string
	shape     *logShape // that of the last table map, or nil
}

// listener derives an entity's changes from those of a table's rows.
type listener struct {
	entity  string
	columns []string // those whose text it reads
	changes func(context.Context, rowChange) ([]source.Change, error)
}

func (s *Source) newDecoder(ctx context.Context, entities []source.Entity) (*logDecoder, error) {
	d := &logDecoder{
		source:    s,
		entities:  slices.DeleteFunc(slices.Clone(entities), func(e source.Entity) bool { return e.Events }),
		charsets:  map[uint64]string{},
		programs:  newProgramCatalog(s),
		dismissed: map[string]bool{},
	}
	if err := s.db.QueryRowContext(ctx, "SELECT @@lower_case_table_names <> 0").Scan(&d.foldsCase); err != nil {
		return nil, err
	}
	var id uint64
	var charset string
	const query = "SELECT id, character_set_name FROM information_schema.collations WHERE id IS NOT NULL"
	err := forEachRow(ctx, s.db, query, []any{&id, &charset}, func() error {
		d.charsets[id] = charset
		return nil
	})
	if err != nil {
		return nil, err
	}
	return d, d.load(ctx)
}

// load works out which tables matter.
func (d *logDecoder) load(ctx context.Context) error {
	d.tables = map[mysqldb.Table]*loggedTable{}
	for _, e := range d.entities {
		name, err := d.source.resolve(e.Table)
		if err != nil {
			return err
		}
		if !e.Computed {
			d.listen(ctx, name, e.Name, slices.Concat(e.Schema.Key, e.Content), ownChanges(e))
		}
		if e.RVersion != "" {
			t := d.table(name.Database, name.Name)
			t.rversions = append(t.rversions, e.RVersion)
		}
		for _, w := range e.Watch {
			watched, err := d.source.resolve(w.Table)
			if err != nil {
				return err
			}
			d.listen(ctx, watched, e.Name, watchedNames(w), watchChanges(e, w))
		}
	}
	return d.addCascades(ctx)
}

// listen has a function called for each changed row of a table. A change that shows no rows rereads the entity.
func (d *logDecoder) listen(
	_ context.Context, name mysqldb.Table, entity string, columns []string,
	changes func(context.Context, rowChange) ([]source.Change, error),
) {
	t := d.table(name.Database, name.Name)
	if t == nil {
		t = &loggedTable{name: name}
		d.tables[mysqldb.Table{Database: d.fold(name.Database), Name: d.fold(name.Name)}] = t
	}
	t.listeners = append(t.listeners, listener{entity: entity, columns: columns, changes: changes})
}

// fold returns a table's or a database's name in the form in which the server compares it.
func (d *logDecoder) fold(name string) string {
	if d.foldsCase {
		return strings.ToLower(name)
	}
	return name
}

func (d *logDecoder) table(database, name string) *loggedTable {
	return d.tables[mysqldb.Table{Database: d.fold(database), Name: d.fold(name)}]
}

// wants reports whether a table's rows events need to be parsed. A statement may change the answer.
func (d *logDecoder) wants(database, table string) bool { return d.table(database, table) != nil }

// rows returns the changes of a rows event, whose statement began at a Unix time.
func (d *logDecoder) rows(ctx context.Context, event *replication.RowsEvent, began int64) (changes []source.Change, err error) {
	t := d.table(string(event.Table.Schema), string(event.Table.Table))
	if t == nil {
		return nil, nil
	}
	if !t.shape.isFor(event.Table) {
		t.shape, err = d.readShape(ctx, t.name, event.Table, began)
		if err != nil {
			return nil, err
		}
	}
	rows, ok := t.shape.rowChanges(event)
	if !ok || began <= t.shape.doubtfulThrough {
		return d.rereadTables(t), nil
	}
	rows = slices.DeleteFunc(rows, t.isAcknowledgement)
	if err := t.shape.convert(ctx, d.source.db, rows, t.listeners); err != nil {
		return nil, err
	}
	reread := map[string]bool{}
	for _, row := range rows {
		for _, l := range t.listeners {
			if reread[l.entity] {
				continue
			}
			derived, err := l.changes(ctx, row)
			if err != nil {
				return nil, err
			}
			for _, c := range derived {
				reread[c.Entity] = reread[c.Entity] || c.Key == nil && c.Table == ""
			}
			changes = append(changes, derived...)
		}
	}
	return changes, nil
}

// reread returns a change to every record of the entities that depend on a table.
func (d *logDecoder) reread(database, table string) []source.Change {
	t := d.table(database, table)
	if t == nil {
		return nil
	}
	return d.rereadTables(t)
}

func (d *logDecoder) rereadTables(tables ...*loggedTable) (changes []source.Change) {
	affected := map[string]bool{}
	for _, t := range tables {
		for _, l := range t.listeners {
			affected[l.entity] = true
		}
	}
	for _, e := range d.entities {
		if affected[e.Name] {
			changes = append(changes, everyRecord(e))
		}
	}
	return changes
}

// rereadAll returns a change to every record of every entity.
func (d *logDecoder) rereadAll() (changes []source.Change) {
	for _, e := range d.entities {
		changes = append(changes, everyRecord(e))
	}
	return changes
}

func everyRecord(e source.Entity) source.Change {
	return source.Change{Entity: e.Name, Op: source.Update}
}
