package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/db/tabledef"
	"github.com/tidings/tidings/internal/target"
)

var _ target.Promoter = (*Target)(nil)

// Definition implements target.Promoter.
func (t *Target) Definition(ctx context.Context, table string) (def tabledef.Table, err error) {
	err = t.WithConn(ctx, func(conn *sql.Conn) error {
		def, err = mysqldb.Definition(ctx, conn, table)
		return err
	})
	return def, err
}

// Advance implements target.Promoter. The server itself keeps an auto-increment past the column's values.
func (t *Target) Advance(ctx context.Context, table tabledef.Table, column tabledef.Column, past *tabledef.Counter) error {
	if past == nil || !column.Counter.Beyond(past.Last) {
		return nil
	}
	statement := startAfter(table, past.Last)
	if err := t.Alter(ctx, []string{statement}); err != nil {
		return fmt.Errorf("%w; grant the target's account ALTER, or have an administrator run: %s", err, statement)
	}
	return nil
}

func startAfter(table tabledef.Table, last int64) string {
	return fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", table.Name, uint64(max(last, 0))+1)
}

var (
	unboundedType = regexp.MustCompile(`(text|blob)$|^json$`)
	stampType     = regexp.MustCompile(`^(?:datetime|timestamp)(\(\d\))?$`)
)

// AlterColumn implements target.Promoter.
func (*Target) AlterColumn(table tabledef.Table, wanted tabledef.Column) []string {
	line := mysqldb.Quote(wanted.Name) + " " + wanted.Type
	if wanted.NotNull {
		line += " NOT NULL"
	} else {
		line += " NULL"
	}
	now := "(CURRENT_TIMESTAMP)"
	if m := stampType.FindStringSubmatch(wanted.Type); m != nil {
		now = "CURRENT_TIMESTAMP" + m[1]
	}
	switch d := wanted.Default; {
	case d.Kind == tabledef.NoDefault:
	case d.Kind == tabledef.Now:
		line += " DEFAULT " + now
	case d.Kind != tabledef.Constant:
		line += " DEFAULT (" + d.Text + ")"
	case unboundedType.MatchString(wanted.Type): // MySQL allows these types only an expression
		line += " DEFAULT (" + mysqldb.Literal(d.Text) + ")"
	default:
		line += " DEFAULT " + mysqldb.Literal(d.Text)
	}
	if wanted.StampsUpdates {
		line += " ON UPDATE " + now
	}
	if wanted.Counter == nil {
		return []string{"ALTER TABLE " + table.Name + " MODIFY " + line + wanted.Attributes}
	}
	if !strings.Contains(wanted.Type, "int") || wanted.Counter.Step < 0 {
		return nil
	}
	line += " AUTO_INCREMENT" + wanted.Attributes
	// InnoDB needs an index that starts with the column.
	if !slices.ContainsFunc(table.Indexes, func(i tabledef.Index) bool { return i.Plain && i.Columns[0] == wanted.Name }) {
		line += ", ADD INDEX (" + mysqldb.Quote(wanted.Name) + ")"
	}
	return []string{
		// Otherwise the server would renumber a row whose value is 0.
		"SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'NO_AUTO_VALUE_ON_ZERO')",
		"ALTER TABLE " + table.Name + " MODIFY " + line,
		startAfter(table, wanted.Counter.Last),
	}
}

// indexPrefix is how many characters of an unbounded column an index gets. Four such columns fit in one.
const indexPrefix = 191

// AddIndex implements target.Promoter. An index holds only a prefix of an unbounded column, so it cannot make one unique.
func (*Target) AddIndex(table tabledef.Table, index tabledef.Index) []string {
	if !index.Plain || !anyUnbounded(table, index.Columns) {
		return []string{index.Create(table.Name, mysqldb.Quote)}
	}
	if index.Unique {
		return nil
	}
	parts := make([]string, len(index.Columns))
	for i, column := range index.Columns {
		parts[i] = mysqldb.Quote(column)
		if anyUnbounded(table, []string{column}) {
			parts[i] += fmt.Sprintf("(%d)", indexPrefix)
		}
	}
	index.Native = "(" + strings.Join(parts, ", ") + ")"
	return []string{index.Create(table.Name, mysqldb.Quote)}
}

// AddForeignKey implements target.Promoter. InnoDB has no deferred keys, and no SET DEFAULT.
func (*Target) AddForeignKey(table tabledef.Table, key tabledef.ForeignKey) []string {
	if key.Deferral != "" || key.OnDelete == "SET DEFAULT" || key.OnUpdate == "SET DEFAULT" || anyUnbounded(table, key.Columns) {
		return nil
	}
	return []string{key.Add(table.Name, mysqldb.Quote)}
}

func anyUnbounded(table tabledef.Table, columns []string) bool {
	return slices.ContainsFunc(table.Columns, func(c tabledef.Column) bool {
		return slices.Contains(columns, c.Name) && unboundedType.MatchString(c.Type)
	})
}
