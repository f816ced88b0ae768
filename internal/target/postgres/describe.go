package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// cachedTable is a cached table description. It is valid while the table's catalog rows have this stamp.
type cachedTable struct {
	*sqltarget.Table
	stamp string
}

const identifier = `([A-Za-z_\x{80}-\x{10FFFF}][\w$\x{80}-\x{10FFFF}]*|"([^"\x00]|"")+")`

// tableName leaves out a bare number, which to_regclass may take for the id of any other table.
var tableName = regexp.MustCompile(`^(` + identifier + `\.)?` + identifier + `$`)

// Describe returns one of the user's tables.
func (t *Target) Describe(ctx context.Context, table string) (target.Table, error) {
	if !tableName.MatchString(table) {
		return target.Table{}, target.NameError(fmt.Sprintf(
			`%q is not a table's name; write table or schema.table, `+
				`with double quotes around a part that needs them, as in table: '"2024"'`, table))
	}
	found, err := t.describeAll(ctx, t.pool, []string{table})
	if err != nil {
		return target.Table{}, t.wrapErr(err)
	}
	current := *found[0]
	if err := readForeignKeys(ctx, t.pool, &current); err != nil { // the cache's stamp does not cover partitions
		return target.Table{}, t.wrapErr(err)
	}
	description := current.Description()
	err = t.pool.QueryRow(ctx, `SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = $1::text::regclass`,
		description.Name).Scan(&description.SchemaName)
	return description, t.wrapErr(err)
}

// describeAll takes one round trip when none of the tables has changed. It never trusts an older
// description, under which a column that has since been narrowed would round.
func (t *Target) describeAll(ctx context.Context, q pgdb.Querier, names []string) ([]*sqltarget.Table, error) {
	rows, _ := q.Query(ctx, `
		SELECT coalesce(id::text, ''), concat(id::oid,
			ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = id AND attnum > 0),
			ARRAY(SELECT xmin FROM pg_description WHERE objoid = id),
			ARRAY(SELECT xmin FROM pg_index WHERE indrelid = id),
			ARRAY(SELECT xmin FROM pg_constraint WHERE conrelid = id),
			ARRAY(SELECT oid FROM pg_trigger WHERE tgrelid = id))
		FROM unnest($1::text[]) WITH ORDINALITY n(name, ordinal), to_regclass(name) id ORDER BY ordinal`, names)
	stamps, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Name, Stamp string }])
	if err != nil {
		return nil, err
	}
	tables := make([]*sqltarget.Table, len(names))
	for i, now := range stamps {
		if now.Name == "" {
			return nil, fmt.Errorf("table %s: %w", names[i], target.ErrNoTable)
		}
		t.mu.Lock()
		known := t.tables[now.Name]
		t.mu.Unlock()
		if known.stamp != now.Stamp {
			known = cachedTable{Table: &sqltarget.Table{Name: now.Name, Engine: "postgres"}, stamp: now.Stamp}
			if err := readColumns(ctx, q, known.Table); err != nil {
				return nil, err
			}
			if err := readConstraints(ctx, q, known.Table); err != nil {
				return nil, err
			}
			if err := readForeignKeys(ctx, q, known.Table); err != nil {
				return nil, err
			}
			t.mu.Lock()
			t.tables[now.Name] = known
			t.mu.Unlock()
		}
		tables[i] = known.Table
	}
	return tables, nil
}

func readColumns(ctx context.Context, q pgdb.Querier, table *sqltarget.Table) error {
	columns, err := pgdb.Columns(ctx, q, table.Name)
	if err != nil {
		return err
	}
	generated, _ := q.Query(ctx, `SELECT attname::text FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND NOT attisdropped AND attgenerated <> '' ORDER BY attnum`, table.Name)
	table.Generated, err = pgx.AppendRows(table.Generated, generated, pgx.RowTo[string])
	if err != nil {
		return err
	}
	// The columns of an index over expressions are known only from what the index depends on.
	rows, _ := q.Query(ctx, `
		SELECT attname::text, atthasdef OR attidentity <> '' OR t.typdefault IS NOT NULL, attidentity = 'a',
			t.typoutput::text LIKE '%citextout' OR coalesce(NOT l.collisdeterministic, false),
			EXISTS (SELECT FROM pg_index i WHERE indrelid = attrelid AND (indisunique OR indisexclusion)
				AND (attnum = ANY (indkey) OR indexprs IS NOT NULL AND EXISTS (SELECT FROM pg_depend
					WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = attrelid AND refobjsubid = attnum))),
			attnum IN (SELECT unnest(confkey) FROM pg_constraint WHERE confrelid = $1::text::regclass),
			coalesce(col_description(attrelid, attnum), '')
		FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_collation l ON l.oid = attcollation
		WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum`, table.Name)
	table.Columns, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*sqltarget.Column, error) {
		var (
			c          sqltarget.Column
			hasDefault bool
			comment    string
		)
		if err := row.Scan(&c.Name, &hasDefault, &c.Immutable, &c.Folded, &c.InUniqueIndex, &c.Referenced, &comment); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(columns, func(other wire.Column) bool { return other.Name == c.Name })
		if i < 0 {
			return nil, fmt.Errorf("table %s is being altered", table.Name)
		}
		c.Column = columns[i]
		c.Mark = sqltarget.MarkedIdentity(comment)
		c.Required = !c.Nullable && !hasDefault
		setLimits(&c)
		return &c, nil
	})
	return err
}

// columnNames returns the SQL for the names of a relation's columns with these numbers.
func columnNames(relation, numbers string) string {
	return `ARRAY(SELECT attname::text FROM unnest(` + numbers + `) WITH ORDINALITY k(number, ordinal)
		JOIN pg_attribute ON attrelid = ` + relation + ` AND attnum = number ORDER BY ordinal)`
}

func readConstraints(ctx context.Context, q pgdb.Querier, table *sqltarget.Table) error {
	rows, _ := q.Query(ctx, `
		SELECT CASE WHEN indisprimary THEN 'p' ELSE 'u' END, (SELECT relname::text FROM pg_class WHERE oid = indexrelid),
			`+columnNames("indrelid", "(indkey::int2[])[0:indnkeyatts - 1]")+`
		FROM pg_index WHERE indrelid = $1::text::regclass AND indisunique AND indisvalid AND indexprs IS NULL AND indpred IS NULL
		UNION ALL
		SELECT contype::text, conname::text, `+columnNames("conrelid", "conkey")+`
		FROM pg_constraint WHERE conrelid = $1::text::regclass AND contype IN ('f', 'c')
		UNION ALL
		SELECT 'c', conname::text, array_agg(attname::text) FROM pg_attribute JOIN pg_constraint ON contypid = atttypid
		WHERE attrelid = $1::text::regclass AND NOT attisdropped GROUP BY conname
		ORDER BY 2`, table.Name)
	var (
		kind, name string
		columns    []string
	)
	table.Constraints = map[string]string{}
	_, err := pgx.ForEachRow(rows, []any{&kind, &name, &columns}, func() error {
		switch kind {
		case "p":
			table.Key = slices.Clone(columns)
		case "u":
			table.Unique = append(table.Unique, slices.Clone(columns))
		}
		if len(columns) == 1 {
			table.Constraints[name] = columns[0]
		}
		return nil
	})
	return err
}

var modifierNumbers = regexp.MustCompile(`\((\d+)(?:,(-?\d+))?\)`)

// setLimits fills in the limits of the column's type.
func setLimits(c *sqltarget.Column) {
	var first, second int // the numbers in a modifier, as in numeric(5,2)
	modified := false
	if m := modifierNumbers.FindStringSubmatch(c.Type); m != nil {
		first, _ = strconv.Atoi(m[1])
		second, _ = strconv.Atoi(m[2])
		modified = true
	}
	c.NoNUL = true
	c.SpecialValues = true
	c.Scale = sqltarget.Unlimited
	switch c.Kind {
	case wire.Int, wire.BigInt, wire.Float:
		c.Bits = map[string]int{"smallint": 16, "integer": 32, "bigint": 64, "real": 32, "double precision": 64}[c.Type]
	case wire.Decimal:
		if modified {
			c.Digits, c.Scale = first, second
		}
	case wire.Time, wire.Timestamp, wire.Instant:
		c.Scale = 6
		if modified {
			c.Scale = first
		}
	case wire.Text:
		c.Chars = first
	}
	switch c.Type {
	case "name":
		c.Bytes = 63
	case `"char"`:
		c.Check = checkByte
	case "money":
		c.Check = checkMoney
	}
}

var (
	oneByte    = regexp.MustCompile(`^([\x01-\x7f]|\\[0-3][0-7][0-7])?$`)
	belowCents = regexp.MustCompile(`\.\d\d\d*[1-9]`)
)

func checkByte(text string) string {
	if !oneByte.MatchString(text) {
		return `"char" holds only one byte`
	}
	return ""
}

func checkMoney(text string) string {
	if belowCents.MatchString(text) {
		return "money would round " + text
	}
	return ""
}
