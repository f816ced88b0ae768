package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
)

const needsPrivilege = 1227

// Stamps identifies a table's storage by InnoDB's ids for it and its partitions, which TRUNCATE changes.
// Reading them takes the PROCESS privilege. Without it, the time of the table's creation has to do.
func (d *dialect) Stamps(ctx context.Context, conn *sql.Conn, tables []string) (map[string]target.Stamp, error) {
	parsed := map[string]mysqldb.Table{}
	databases := []any{""}
	for _, table := range tables {
		name, err := mysqldb.ParseTable(table)
		if err != nil { // Table reports it
			continue
		}
		parsed[table] = name
		if !slices.Contains(databases, any(name.Database)) {
			databases = append(databases, name.Database)
		}
	}
	created := map[mysqldb.Table]string{}
	var (
		found         mysqldb.Table
		current, when string
		foldsCase     bool
	)
	fold := func(t mysqldb.Table) mysqldb.Table {
		if !foldsCase {
			return t
		}
		return mysqldb.Table{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
	}
	// A query for each database lets MariaDB open that database alone.
	for _, database := range databases {
		const query = `SELECT table_schema, table_name, COALESCE(UNIX_TIMESTAMP(create_time), 0), COALESCE(DATABASE(), ''),
			@@lower_case_table_names > 0 FROM information_schema.tables WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE())`
		fields := []any{&found.Database, &found.Name, &when, &current, &foldsCase}
		if err := sqlrows.ForEach(ctx, conn, query, []any{database}, fields, func() { created[fold(found)] = when }); err != nil {
			return nil, err
		}
	}
	ids, err := d.tableIDs(ctx, conn)
	if err != nil {
		return nil, err
	}
	stamps := map[string]target.Stamp{}
	for table, name := range parsed {
		name.Database = cmp.Or(name.Database, current)
		name = fold(name)
		when, exists := created[name]
		if !exists {
			continue
		}
		storage := ids[name.Database+"/"+name.Name]
		if storage == nil { // also for a name that InnoDB escapes
			storage = []string{"created " + when}
		}
		stamps[table] = target.Stamp{Storage: storage, Shape: when}
	}
	return stamps, nil
}

// tableIDs returns the ids by "database/table", or none if the role may not read them.
func (d *dialect) tableIDs(ctx context.Context, conn *sql.Conn) (map[string][]string, error) {
	ids := map[string][]string{}
	if d.withoutIDs.Load() {
		return ids, nil
	}
	const query = `SELECT name, table_id FROM /*!80000 information_schema.innodb_tables */ /*M! information_schema.innodb_sys_tables */
		ORDER BY table_id`
	var name, id string
	err := sqlrows.ForEach(ctx, conn, query, nil, []any{&name, &id}, func() {
		table, _, _ := strings.Cut(name, "#") // a partition's name follows
		ids[table] = append(ids[table], id)
	})
	if mysqldb.Code(err) == needsPrivilege {
		d.withoutIDs.Store(true)
		return ids, nil
	}
	return ids, err
}
