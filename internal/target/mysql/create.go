package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// keyBytes is the room in an InnoDB index, which a key's columns share evenly.
const keyBytes = 3072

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
	var lines []string
	for _, c := range table.Columns {
		typ := typeFor(table.Engine, c)
		null := " NULL"
		for _, key := range append([][]string{table.Key}, table.Unique...) {
			if slices.Contains(key, c.Name) {
				typ = indexable(typ, keyBytes/len(key))
			}
		}
		if slices.Contains(table.Key, c.Name) || slices.Contains(table.Required, c.Name) {
			null = " NOT NULL"
		}
		lines = append(lines, mysqldb.Quote(c.Name)+" "+typ+null)
	}
	return "CREATE TABLE IF NOT EXISTS " + name.String() + sqltarget.Definition(lines, table, mysqldb.Quote) +
		" ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE " + collation, nil
}

// builtIn matches the types that MySQL and MariaDB share. A type comes from a hub, and only one that
// matches gets into a statement.
var (
	builtIn = regexp.MustCompile(`^(((tiny|small|medium|big)?int|decimal|float|double)(\(\d+(,\d+)?\))?( unsigned)?|` +
		`(bit|year|(var)?(char|binary)|date|time|datetime|timestamp)(\(\d+\))?|(tiny|medium|long)?(text|blob)|json)$`)
	numeric  = regexp.MustCompile(`^(?:numeric|decimal)\((\d+),(\d+)\)$`)
	longText = regexp.MustCompile(`text$|^json$`)
	longBlob = regexp.MustCompile(`blob$`)
)

// losslessTypes has no JSON, which MySQL's own type would rewrite, and no TIMESTAMP, which ends in 2038.
var losslessTypes = map[wire.Kind]string{
	wire.Bool: "boolean", wire.Int: "int", wire.BigInt: "bigint", wire.Decimal: "decimal(65,30)", wire.Float: "double",
	wire.Bytes: "longblob", wire.UUID: "char(36)", wire.Date: "date", wire.Time: "time(6)", wire.Timestamp: "datetime(6)",
	wire.Instant: "datetime(6)",
}

func typeFor(engine string, c wire.Column) string {
	if engine == "mysql" && builtIn.MatchString(c.Type) {
		return c.Type
	}
	if m := numeric.FindStringSubmatch(c.Type); m != nil && c.Kind == wire.Decimal {
		digits, _ := strconv.Atoi(m[1])
		if scale, _ := strconv.Atoi(m[2]); digits <= 65 && scale <= min(digits, 30) {
			return fmt.Sprintf("decimal(%d,%d)", digits, scale)
		}
		return "longtext"
	}
	switch {
	case c.Kind == wire.BigInt && sqltarget.Unsigned(c):
		return "bigint unsigned"
	case losslessTypes[c.Kind] != "":
		return losslessTypes[c.Kind]
	}
	return "longtext"
}

// indexable bounds a type that has no length.
func indexable(typ string, bytes int) string {
	switch {
	case longText.MatchString(typ):
		return fmt.Sprintf("varchar(%d)", bytes/4)
	case longBlob.MatchString(typ):
		return fmt.Sprintf("varbinary(%d)", bytes)
	}
	return typ
}
