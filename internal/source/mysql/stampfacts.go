package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
)

// serverFacts is one look at information_schema. It reads each database once, when a table in it is first asked for.
type serverFacts struct {
	source    *Source
	probes    mysqldb.Querier // asks for hidden triggers
	databases map[string]*databaseFacts
	log       *logSettings // once they are needed
}

func newServerFacts(s *Source, probes mysqldb.Querier) *serverFacts {
	return &serverFacts{source: s, probes: probes, databases: map[string]*databaseFacts{}}
}

type databaseFacts struct {
	foldsCase bool // the server's names of tables ignore case
	tables    map[string]*tableFacts
	triggers  map[string]triggerFacts // those that the user may see, by name
}

// tableFacts has no columns if the table is missing or hidden.
type tableFacts struct {
	name    mysqldb.Table
	created string
	columns []string
	details []string // as in source.Stamp
	indexed []string // each column's part in the indexes
	storage []string // InnoDB's number for the table or for each partition, if the user may see it
	filled  []string // the table or the partitions that have rows, by the server's estimate; read only without storage
}

type triggerFacts struct {
	table   *tableFacts
	created string
}

func (f *serverFacts) table(ctx context.Context, name mysqldb.Table) (*tableFacts, error) {
	d, err := f.database(ctx, name.Database)
	if err != nil {
		return nil, err
	}
	return d.table(name), nil
}

// trigger reports whether a trigger is on its table. Of one that is hidden from the user, only the name can be checked.
func (f *serverFacts) trigger(ctx context.Context, t trigger) (created string, exists bool, err error) {
	d, err := f.database(ctx, t.table.Database)
	if err != nil {
		return "", false, err
	}
	if visible, ok := d.triggers[t.name]; ok {
		return visible.created, visible.table == d.table(t.table), nil
	}
	exists, err = f.source.nameExists(ctx, f.probes, t)
	return "", exists, err
}

func (d *databaseFacts) table(name mysqldb.Table) *tableFacts {
	if d.foldsCase {
		name.Name = strings.ToLower(name.Name)
	}
	if d.tables[name.Name] == nil {
		d.tables[name.Name] = &tableFacts{name: name}
	}
	return d.tables[name.Name]
}

func (f *serverFacts) database(ctx context.Context, name string) (*databaseFacts, error) {
	if d := f.databases[name]; d != nil {
		return d, nil
	}
	r := factReader{db: f.source.db, database: name}
	r.facts = &databaseFacts{tables: map[string]*tableFacts{}, triggers: map[string]triggerFacts{}}
	for _, read := range []func(context.Context) error{r.readServer, r.readTables, r.readColumns, r.readStorage, r.readTriggers} {
		if err := read(ctx); err != nil {
			return nil, fmt.Errorf("reading the catalog of database %s: %w", name, err)
		}
	}
	f.databases[name] = r.facts
	return r.facts, nil
}

// factReader fills the facts of one database.
type factReader struct {
	db        mysqldb.Querier
	database  string
	isMariaDB bool
	facts     *databaseFacts
}

func (r *factReader) table(name string) *tableFacts {
	return r.facts.table(mysqldb.Table{Database: r.database, Name: name})
}

func (r *factReader) readServer(ctx context.Context) error {
	return forEachRow(ctx, r.db, "SELECT VERSION() LIKE '%MariaDB%', @@lower_case_table_names <> 0",
		[]any{&r.isMariaDB, &r.facts.foldsCase}, func() error { return nil })
}

func (r *factReader) readTables(ctx context.Context) error {
	var name, created string
	query := `SELECT table_name, COALESCE(CAST(create_time AS CHAR), '') FROM information_schema.tables
		WHERE table_schema = ` + mysqldb.Literal(r.database)
	return forEachRow(ctx, r.db, query, []any{&name, &created}, func() error {
		r.table(name).created = created
		return nil
	})
}

var enumLabel = regexp.MustCompile(`'(?:[^']|'')*'`)

// readColumns makes a fact of each label of an ENUM or a SET, so that appending one takes no fact away.
func (r *factReader) readColumns(ctx context.Context) error {
	var name, column, labels, details, indexed string
	query := `SELECT table_name, CONCAT_WS(' ', ordinal_position, column_name, data_type),
			IF(data_type IN ('enum', 'set'), column_type, ''),
			CONCAT_WS(' ', column_type, is_nullable, column_key = 'PRI'), column_key
		FROM information_schema.columns WHERE table_schema = ` + mysqldb.Literal(r.database) + " ORDER BY ordinal_position"
	return forEachRow(ctx, r.db, query, []any{&name, &column, &labels, &details, &indexed}, func() error {
		t := r.table(name)
		fact := t.name.Name + " " + column
		t.columns = append(t.columns, fact)
		t.details = append(t.details, fact+" "+details)
		t.indexed = append(t.indexed, indexed)
		for i, label := range enumLabel.FindAllString(labels, -1) {
			t.columns = append(t.columns, fmt.Sprintf("%s %d %q", fact, i, label))
		}
		return nil
	})
}

// storageQuery lists InnoDB's number for each table and partition, which changes when that is truncated, rebuilt or
// exchanged. MariaDB shows it only to a user with PROCESS.
// A name is database/table#p#partition, which MariaDB encodes as a file's.
func storageQuery(isMariaDB bool, database string) string {
	view, number := "innodb_tablespaces_brief", "space"
	schema := "SUBSTRING_INDEX(name, '/', 1)"
	table := "SUBSTRING_INDEX(SUBSTRING_INDEX(SUBSTRING(name, LOCATE('/', name) + 1), '#p#', 1), '#P#', 1)"
	if isMariaDB {
		const decoded = "CONVERT(CONVERT(CAST(%s AS BINARY) USING filename) USING utf8mb4)"
		view, number = "innodb_sys_tables", "table_id"
		schema, table = fmt.Sprintf(decoded, schema), fmt.Sprintf(decoded, table)
	}
	return fmt.Sprintf("SELECT COALESCE(%s, ''), CONCAT_WS(' ', 'storage', name, %s) FROM information_schema.%s WHERE %s = %s",
		table, number, view, schema, mysqldb.Literal(database))
}

func (r *factReader) readStorage(ctx context.Context) error {
	var name, fact string
	err := forEachRow(ctx, r.db, storageQuery(r.isMariaDB, r.database), []any{&name, &fact}, func() error {
		t := r.table(name)
		t.storage = append(t.storage, fact)
		return nil
	})
	if mysqldb.Code(err) != errNeedsPrivilege {
		return err
	}
	query := `SELECT table_name, CONCAT_WS(' ', 'filled', table_name, partition_name, subpartition_name)
		FROM information_schema.partitions WHERE table_rows > 0 AND table_schema = ` + mysqldb.Literal(r.database)
	return forEachRow(ctx, r.db, query, []any{&name, &fact}, func() error {
		t := r.table(name)
		t.filled = append(t.filled, fact)
		return nil
	})
}

func (r *factReader) readTriggers(ctx context.Context) error {
	var name, table, created string
	query := `SELECT trigger_name, event_object_table, COALESCE(CAST(created AS CHAR), '') FROM information_schema.triggers
		WHERE trigger_name LIKE 'tidings%' AND event_object_schema = ` + mysqldb.Literal(r.database)
	return forEachRow(ctx, r.db, query, []any{&name, &table, &created}, func() error {
		r.facts.triggers[name] = triggerFacts{table: r.table(table), created: created}
		return nil
	})
}
