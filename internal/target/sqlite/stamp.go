package sqlite

import (
	"context"
	"database/sql"
	"strings"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
)

// Stamps identifies a table's storage by its root page. A new table may get the page of a dropped one, so
// the stamp also has the version of the file's schema.
func (*dialect) Stamps(ctx context.Context, conn *sql.Conn, tables []string) (map[string]target.Stamp, error) {
	var (
		version    int
		name, page string
	)
	pages := map[string]string{}
	const query = `SELECT schema_version, name, rootpage FROM sqlite_schema, pragma_schema_version WHERE type = 'table'`
	err := sqlrows.ForEach(ctx, conn, query, nil, []any{&version, &name, &page}, func() { pages[strings.ToLower(name)] = page })
	if err != nil {
		return nil, err
	}
	stamps := map[string]target.Stamp{}
	for _, table := range tables {
		name, _ := parseName(table) // Table reports a bad name
		if page, exists := pages[strings.ToLower(name)]; exists {
			stamps[table] = target.Stamp{Storage: []string{page}, Changes: version}
		}
	}
	return stamps, nil
}
