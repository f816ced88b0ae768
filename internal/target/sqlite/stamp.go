package sqlite

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Stamps identifies a table's storage by its root page. A new table may get the page of a dropped one, so
// the stamp also has the version of the file's schema, less the changes that Install and AlterTable made.
func (d *dialect) Stamps(ctx context.Context, conn *sql.Conn, tables []string) (map[string]target.Stamp, error) {
	if _, err := conn.ExecContext(ctx, "BEGIN"); err != nil {
		return nil, err
	}
	defer func() { _, _ = conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK") }()
	pages, version, err := readPages(ctx, conn)
	if err != nil {
		return nil, err
	}
	rewrites, err := sqltarget.ReadRewrites(ctx, conn, d)
	if err != nil {
		return nil, err
	}
	for _, r := range rewrites {
		version -= r.Changes
	}
	stamps := map[string]target.Stamp{}
	for _, table := range tables {
		name := foldedName(table)
		if pages[name] == nil {
			continue
		}
		stamp := target.Stamp{Storage: rewrites[name].Storage(pages[name]), Changes: version}
		if changes := rewrites[name].Changes; changes > 0 {
			stamp.Shape = strconv.Itoa(changes)
		}
		stamps[table] = stamp
	}
	return stamps, nil
}

func foldedName(table string) string {
	name, _ := parseName(table) // Table reports a bad name
	return strings.ToLower(name)
}

// readPages returns each table's root page under its folded name, and the version of the schema.
func readPages(ctx context.Context, conn *sql.Conn) (pages map[string][]string, version int, err error) {
	var name, page string
	pages = map[string][]string{}
	const query = `SELECT schema_version, name, rootpage FROM sqlite_schema, pragma_schema_version WHERE type = 'table'`
	err = sqlrows.ForEach(ctx, conn, query, nil, []any{&version, &name, &page}, func() { pages[strings.ToLower(name)] = []string{page} })
	return pages, version, err
}

// keepingStamp records, in the caller's transaction, what a change that loses no rows does to a table's stamp.
func (d *dialect) keepingStamp(ctx context.Context, conn *sql.Conn, table string, change func(*sql.Conn) error) error {
	before, oldVersion, err := readPages(ctx, conn)
	if err != nil {
		return err
	}
	rewrites, err := sqltarget.ReadRewrites(ctx, conn, d)
	if err != nil {
		return err
	}
	if err := change(conn); err != nil {
		return err
	}
	after, version, err := readPages(ctx, conn)
	if err != nil || version == oldVersion || after["tidings_note"] == nil {
		return err
	}
	name := foldedName(table)
	rewrite := rewrites[name].Next(before[name])
	rewrite.After = after[name]
	rewrite.Changes += version - oldVersion
	return sqltarget.SaveRewrite(ctx, conn, name, rewrite)
}
