package mysql

import (
	"context"
	"fmt"
	"regexp"

	"github.com/tidings/tidings/internal/db/mysqldb"
)

// referencedColumns returns the parent's columns whose update sets off one of the keys.
func referencedColumns(parent mysqldb.Table, keys []*foreignKey) (columns []string) {
	for _, key := range keys {
		if key.parent == parent && key.onUpdate != "" {
			columns = append(columns, key.referenced...)
		}
	}
	return columns
}

// runsTooEarly reports whether a trigger of the user's runs after this one and may still change a referenced column, which
// would set off a cascade unseen. A table's triggers run in the order of their creation.
func (s *Source) runsTooEarly(ctx context.Context, w wantedTrigger) (tooEarly bool, err error) {
	if len(w.referenced) == 0 {
		return false, nil
	}
	column := "NEW`?\\s*\\.\\s*[`\"]?(?:" + joinEach(w.referenced, "|", regexp.QuoteMeta) + ")[`\"]?"
	assigns := regexp.MustCompile(`(?i)` + column + `\s*:?=|\bCALL\b[^;]*` + column + `\s*[,)]`)
	query := fmt.Sprintf(`SELECT trigger_name, COALESCE(action_statement, '') FROM information_schema.triggers
		WHERE event_object_schema = %s AND event_object_table = %s AND action_timing = 'BEFORE' AND event_manipulation = 'UPDATE'
		ORDER BY action_order`, mysqldb.Literal(w.table.Database), mysqldb.Literal(w.table.Name))
	other := trigger{table: w.table}
	var statement string
	var isLater bool
	err = forEachRow(ctx, s.db, query, []any{&other.name, &statement}, func() error {
		if isLater && !s.isOwn(other) && assigns.MatchString(statement) {
			tooEarly = true
		}
		isLater = isLater || other == w.trigger
		return nil
	})
	return tooEarly, err
}
