package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Create gives the table a collation under which texts are equal only when they are the same.
func (*dialect) Create(ctx context.Context, conn *sql.Conn, table target.Table) (string, error) {
	name, err := mysqldb.ParseTable(table.Name)
	if err != nil {
		return "", err
	}
	var collation string
	if err := conn.QueryRowContext(ctx, "SELECT IF("+isMariaDB+", 'utf8mb4_nopad_bin', 'utf8mb4_0900_bin')").Scan(&collation); err != nil {
		return "", err
	}
	types := columnTypes(table)
	var lines []string
	for _, c := range table.Columns {
		null := " NULL"
		if slices.Contains(table.Key, c.Name) || slices.Contains(table.Required, c.Name) {
			null = " NOT NULL"
		}
		lines = append(lines, mysqldb.Quote(c.Name)+" "+types[c.Name]+null+markOption(c.Identity()))
	}
	return "CREATE TABLE IF NOT EXISTS " + name.String() + sqltarget.Definition(lines, table, mysqldb.Quote) +
		" ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE " + collation + " " + madeOption(table.Name), nil
}

// builtIn matches the types that MySQL and MariaDB share. A type comes from a hub, and only one that
// matches gets into a statement.
var builtIn = regexp.MustCompile(`^(((tiny|small|medium|big)?int|decimal|float|double)(\(\d+(,\d+)?\))?( unsigned)?|` +
	`(bit|year|(var)?(char|binary)|date|time|datetime|timestamp)(\(\d+\))?|(tiny|medium|long)?(text|blob)|json)$`)

// losslessTypes has no JSON, which MySQL's own type would rewrite, and no TIMESTAMP, which ends in 2038.
var losslessTypes = map[wire.Kind]string{
	wire.Bool: "boolean", wire.Int: "int", wire.BigInt: "bigint", wire.Decimal: "decimal(65,30)", wire.Float: "double",
	wire.Bytes: "longblob", wire.UUID: "char(36)", wire.Date: "date", wire.Time: "time(6)", wire.Timestamp: "datetime(6)",
	wire.Instant: "datetime(6)",
}

func typeFor(engine string, c wire.Column) string {
	if own := strings.TrimSuffix(c.Type, " zerofill"); engine == "mysql" && builtIn.MatchString(own) {
		return own
	}
	whole, fraction, isDecimal := target.DecimalDigits(c)
	decimals, _, sized := target.Sizes(c.Type)
	switch {
	case tooPrecise(c):
		return "longtext"
	case isDecimal:
		return fmt.Sprintf("decimal(%d,%d)", whole+fraction, fraction)
	case target.Length(c) > 0:
		return fmt.Sprintf("varchar(%d)", target.Length(c))
	case c.Type == "smallint":
		return "smallint"
	case sized && c.Kind == wire.Time:
		return fmt.Sprintf("time(%d)", decimals)
	case sized && (c.Kind == wire.Timestamp || c.Kind == wire.Instant):
		return fmt.Sprintf("datetime(%d)", decimals)
	case c.Kind == wire.BigInt && sqltarget.Unsigned(c):
		return "bigint unsigned"
	case losslessTypes[c.Kind] != "":
		return losslessTypes[c.Kind]
	}
	return "longtext"
}

// tooPrecise reports whether a decimal has more digits than both MySQL and MariaDB allow.
func tooPrecise(c wire.Column) bool {
	whole, fraction, _ := target.DecimalDigits(c)
	return whole+fraction > 65 || fraction > 30
}
