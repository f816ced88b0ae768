package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

const needsPrivilege = 1227

// Stamps hides that AlterTable has moved a table's rows, also while it does so.
func (d *dialect) Stamps(ctx context.Context, conn *sql.Conn, tables []string) (map[string]target.Stamp, error) {
	found, err := d.storages(ctx, conn, tables)
	if err != nil {
		return nil, err
	}
	rewrites, err := sqltarget.ReadRewrites(ctx, conn, d)
	if err != nil {
		return nil, err
	}
	stamps := map[string]target.Stamp{}
	for table, s := range found {
		if rewrite, altered := rewrites[s.table]; altered {
			s.Shape += "/" + strconv.Itoa(rewrite.Changes)
			s.Storage, err = d.shownStorage(ctx, conn, s, rewrite)
		}
		if err != nil {
			return nil, err
		}
		stamps[table] = s.Stamp
	}
	return stamps, nil
}

func (d *dialect) shownStorage(ctx context.Context, conn *sql.Conn, s storage, rewrite sqltarget.Rewrite) ([]string, error) {
	if len(rewrite.After) > 0 || slices.Equal(s.Storage, rewrite.Before) {
		return rewrite.Storage(s.Storage), nil
	}
	var running bool
	if err := conn.QueryRowContext(ctx, "SELECT IS_USED_LOCK(?) IS NOT NULL", lockName(s.table)).Scan(&running); err != nil || running {
		return rewrite.Original, err
	}
	rewrites, err := sqltarget.ReadRewrites(ctx, conn, d) // it may just have ended
	return rewrites[s.table].Storage(s.Storage), err
}

// storage is a table's stamp as the catalog has it.
type storage struct {
	target.Stamp
	table string // as "database/table", which is the same however the name was written
}

func (d *dialect) storageOf(ctx context.Context, conn *sql.Conn, table string) (s storage, exists bool, err error) {
	found, err := d.storages(ctx, conn, []string{table})
	s, exists = found[table]
	return s, exists, err
}

// storages identifies a table's storage by InnoDB's ids for it and its partitions, which TRUNCATE changes.
// Reading them takes the PROCESS privilege. Without it, the time of the table's creation has to do.
func (d *dialect) storages(ctx context.Context, conn *sql.Conn, tables []string) (map[string]storage, error) {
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
	stamps := map[string]storage{}
	for table, name := range parsed {
		name.Database = cmp.Or(name.Database, current)
		name = fold(name)
		when, exists := created[name]
		if !exists {
			continue
		}
		path := name.Database + "/" + name.Name
		places := ids[path]
		if places == nil { // also for a name that InnoDB escapes
			places = []string{"created " + when}
		}
		stamps[table] = storage{Stamp: target.Stamp{Storage: places, Shape: when}, table: path}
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
