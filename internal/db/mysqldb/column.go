package mysqldb

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// Querier is a pool, a connection or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Column is a table's column, with what only MySQL needs to know of it.
type Column struct {
	wire.Column
	Collation   string // empty unless it holds characters
	Generated   bool
	AutoUpdated bool // ON UPDATE CURRENT_TIMESTAMP
}

// MariaDB's JSON is LONGTEXT with a json_valid check. Only MariaDB runs the /*M! */ comment, which looks for that check.
const columnsQuery = `
SELECT column_name, column_type, is_nullable = 'YES', COALESCE(collation_name, ''), COALESCE(generation_expression, '') <> '',
	extra LIKE '%on update%', FALSE /*M! OR data_type = 'longtext' AND CONCAT('json_valid(', sys_quote, ')') IN (
		SELECT check_clause FROM information_schema.check_constraints WHERE constraint_schema = in_database AND table_name = in_table) */
FROM information_schema.columns WHERE table_schema = in_database AND table_name = in_table ORDER BY ordinal_position`

// Describe returns a table's columns in order, or none if the user can see no such table.
func Describe(ctx context.Context, q Querier, t Table) ([]Column, error) {
	database := "DATABASE()"
	if t.Database != "" {
		database = Literal(t.Database)
	}
	rows, err := q.QueryContext(ctx, strings.NewReplacer("in_database", database, "in_table", Literal(t.Name),
		"sys_quote", "'`', REPLACE(column_name, '`', '``'), '`'").Replace(columnsQuery))
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var columns []Column
	for rows.Next() {
		var c Column
		var isJSON bool
		if err := rows.Scan(&c.Name, &c.Type, &c.Nullable, &c.Collation, &c.Generated, &c.AutoUpdated, &isJSON); err != nil {
			return nil, err
		}
		if isJSON {
			c.Type = "json"
		}
		c.Kind = KindOf(c.Type)
		columns = append(columns, c)
	}
	return columns, rows.Err()
}

// Columns is Describe for a caller that needs only the wire's view.
func Columns(ctx context.Context, q Querier, t Table) ([]wire.Column, error) {
	described, err := Describe(ctx, q, t)
	var columns []wire.Column
	for _, c := range described {
		columns = append(columns, c.Column)
	}
	return columns, err
}

// BaseType returns a type's first word: "int" of "int(10) unsigned".
func BaseType(typ string) string {
	if end := strings.IndexAny(typ, "( "); end >= 0 {
		return typ[:end]
	}
	return typ
}

// KindOf returns the kind of a type as information_schema writes it. TINYINT(1) is an Int, since it
// may hold 2. BIT is its number, and a geometry is the bytes that MySQL stores: the SRID, then WKB.
func KindOf(typ string) wire.Kind {
	switch BaseType(typ) {
	case "tinyint", "smallint", "mediumint", "year":
		return wire.Int
	case "int":
		if strings.Contains(typ, "unsigned") {
			return wire.BigInt
		}
		return wire.Int
	case "bit":
		if width, err := strconv.Atoi(strings.Trim(typ, "bit()")); err == nil && width < 32 {
			return wire.Int
		}
		return wire.BigInt
	case "bigint":
		return wire.BigInt
	case "decimal":
		return wire.Decimal
	case "float", "double":
		return wire.Float
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set":
		return wire.Text
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector", "geometry", "point", "linestring",
		"polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection", "geomcollection":
		return wire.Bytes
	case "uuid":
		return wire.UUID
	case "date":
		return wire.Date
	case "time":
		return wire.Time
	case "datetime":
		return wire.Timestamp
	case "timestamp":
		return wire.Instant
	case "json":
		return wire.JSON
	}
	return wire.Other
}
