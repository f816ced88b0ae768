package pgdb

import (
	"context"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/tabledef"
)

// RowQuerier is a pool or a transaction.
type RowQuerier interface {
	Querier
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Definition reads the definition of a table, whose name is written as in SQL.
func Definition(ctx context.Context, q RowQuerier, name string) (tabledef.Table, error) {
	table := tabledef.Table{Engine: "postgres"}
	err := q.QueryRow(ctx, `
		SELECT c.oid::regclass::text, relname::text, ARRAY(
			SELECT CASE contype WHEN 'c' THEN 'check ' ELSE 'exclusion constraint ' END || conname
			FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'x')
			UNION ALL
			SELECT 'trigger ' || tgname FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
			WHERE tgrelid = c.oid AND NOT tgisinternal AND pronamespace::regnamespace::text <> 'tidings'
			UNION ALL
			SELECT 'partitioning' WHERE relkind = 'p'
			ORDER BY 1)
		FROM pg_class c WHERE c.oid = $1::text::regclass`, name).Scan(&table.Name, &table.BareName, &table.Others)
	if err != nil {
		return table, err
	}
	table.Columns, err = definedColumns(ctx, q, name)
	if err != nil {
		return table, err
	}
	table.Indexes, err = definedIndexes(ctx, q, name)
	if err != nil {
		return table, err
	}
	table.ForeignKeys, err = definedForeignKeys(ctx, q, name)
	return table, err
}

type definedColumn struct {
	Name, Type, Default, Sequence string
	NotNull, Generated            bool
	Simple                        bool // its values are written alike in every engine
	Local                         bool // its default uses an object that is not built in
}

func definedColumns(ctx context.Context, q RowQuerier, table string) ([]tabledef.Column, error) {
	rows, _ := q.Query(ctx, `
		SELECT attname::text, format_type(atttypid, atttypmod), coalesce(pg_get_expr(adbin, adrelid), t.typdefault, ''),
			coalesce((
				SELECT min(s.seqrelid::regclass::text) FROM pg_depend JOIN pg_sequence s ON s.seqrelid = refobjid
				WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass
			), pg_get_serial_sequence(attrelid::regclass::text, attname), ''),
			attnotnull OR t.typnotnull, attgenerated <> '',
			t.typcategory IN ('B', 'N', 'S', 'E', 'D') AND atttypid NOT IN ('timestamptz'::regtype, 'timetz'::regtype, 'money'::regtype),
			d.oid IS NULL OR EXISTS (SELECT FROM pg_depend
				WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND (refclassid, refobjid) <> ('pg_class'::regclass, attrelid))
		FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
		WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, table)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[definedColumn])
	if err != nil {
		return nil, err
	}
	columns := make([]tabledef.Column, len(found))
	for i, c := range found {
		columns[i] = tabledef.Column{Name: c.Name, Type: c.Type, NotNull: c.NotNull, Generated: c.Generated, Default: c.parseDefault()}
		if c.Sequence == "" {
			continue
		}
		counter, err := Sequence(ctx, q, c.Sequence)
		if err != nil {
			return nil, err
		}
		columns[i].Counter = &counter
	}
	return columns, nil
}

var (
	numberDefault = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	textDefault   = regexp.MustCompile(`^'((?:[^']|'')*)'::[\w ."]+(\([\d,]+\))?$`)
	nowDefault    = regexp.MustCompile(`^(now\(\)|(CURRENT_TIMESTAMP|LOCALTIMESTAMP)(\(\d\))?)$`)
	nextDefault   = regexp.MustCompile(`^nextval\('(?:[^']|'')*'::regclass\)$`)
)

func (c definedColumn) parseDefault() tabledef.Default {
	text := textDefault.FindStringSubmatch(c.Default)
	switch {
	case c.Default == "" || c.Generated || nextDefault.MatchString(c.Default) || strings.HasPrefix(c.Default, "NULL::"):
		return tabledef.Default{}
	case c.Default == "true":
		return tabledef.Default{Kind: tabledef.Constant, Text: "1"}
	case c.Default == "false":
		return tabledef.Default{Kind: tabledef.Constant, Text: "0"}
	case c.Simple && numberDefault.MatchString(c.Default):
		return tabledef.Default{Kind: tabledef.Constant, Text: c.Default}
	case c.Simple && text != nil:
		return tabledef.Default{Kind: tabledef.Constant, Text: strings.ReplaceAll(text[1], "''", "'")}
	case nowDefault.MatchString(c.Default):
		return tabledef.Default{Kind: tabledef.Now, Text: c.Default}
	case c.Default == "CURRENT_DATE":
		return tabledef.Default{Kind: tabledef.Today, Text: c.Default}
	case c.Local:
		return tabledef.Default{Kind: tabledef.Local, Text: c.Default}
	}
	return tabledef.Default{Kind: tabledef.Native, Text: c.Default}
}

// Sequence reads a sequence, whose name the server has quoted.
func Sequence(ctx context.Context, q RowQuerier, name string) (tabledef.Counter, error) {
	counter := tabledef.Counter{Sequence: name}
	var maySelect, mayUse bool
	err := q.QueryRow(ctx, `
		SELECT seqincrement, has_sequence_privilege(seqrelid, 'SELECT'), has_sequence_privilege(seqrelid, 'USAGE')
		FROM pg_sequence WHERE seqrelid = $1::text::regclass`, name).Scan(&counter.Step, &maySelect, &mayUse)
	switch {
	case err != nil:
		return counter, err
	case maySelect:
		query := `SELECT last_value - CASE WHEN is_called THEN 0 ELSE $1::int8 END FROM ` + name
		err = q.QueryRow(ctx, query, counter.Step).Scan(&counter.Last)
	case mayUse:
		err = q.QueryRow(ctx, `SELECT coalesce(pg_sequence_last_value(seqrelid), seqstart - seqincrement)
			FROM pg_sequence WHERE seqrelid = $1::text::regclass`, name).Scan(&counter.Last)
	default:
		counter.Hidden = true
	}
	return counter, err
}

// FreeSequences returns the sequences that fill no column, which an application calls by name.
func FreeSequences(ctx context.Context, q RowQuerier) ([]tabledef.Counter, error) {
	rows, _ := q.Query(ctx, `
		SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind = 'S' AND relpersistence <> 't' AND nspname NOT IN ('tidings', 'tidings_store')
			AND has_schema_privilege(n.oid, 'USAGE')
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND refobjid = c.oid)
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('a', 'i', 'e'))
		ORDER BY 1`)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, err
	}
	counters := make([]tabledef.Counter, len(names))
	for i, name := range names {
		counters[i], err = Sequence(ctx, q, name)
		if err != nil {
			return nil, err
		}
	}
	return counters, nil
}

// definedIndexes takes an index for plain if the server prints nothing but its columns and their directions.
func definedIndexes(ctx context.Context, q RowQuerier, table string) ([]tabledef.Index, error) {
	rows, _ := q.Query(ctx, `
		SELECT relname::text, indisunique,
			CASE WHEN plain THEN keys.names ELSE ARRAY(
				SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND (attnum = ANY (indkey) OR attnum IN (
					SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid))
				ORDER BY attnum) END,
			keys.descending, plain, '',
			CASE WHEN EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid
				AND refclassid NOT IN ('pg_class'::regclass, 'pg_constraint'::regclass)) THEN '' ELSE body END
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam,
			pg_get_indexdef(indexrelid) def, substr(def, strpos(def, ' USING ' || quote_ident(amname) || ' (') + 1) body,
			LATERAL (
				SELECT array_agg(attname::text ORDER BY n) AS names, array_agg(options & 1 = 1 ORDER BY n) AS descending,
					string_agg(quote_ident(attname) || CASE options & 1 WHEN 1 THEN ' DESC' ELSE '' END, ', ' ORDER BY n) AS list
				FROM unnest(indkey::int2[], indoption::int2[]) WITH ORDINALITY k(number, options, n)
				JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE n <= indnkeyatts) keys,
			coalesce(body = 'USING btree (' || keys.list || ')', false) plain
		WHERE indrelid = $1::text::regclass AND NOT indisexclusion AND indisvalid ORDER BY relname`, table)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[tabledef.Index])
}

func definedForeignKeys(ctx context.Context, q RowQuerier, table string) ([]tabledef.ForeignKey, error) {
	rows, _ := q.Query(ctx, `
		WITH action(code, words) AS (
			VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT'))
		SELECT conname::text,
			ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY k(number, n)
				JOIN pg_attribute ON attrelid = conrelid AND attnum = number ORDER BY n),
			confrelid::regclass::text,
			ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY k(number, n)
				JOIN pg_attribute ON attrelid = confrelid AND attnum = number ORDER BY n),
			(SELECT words FROM action WHERE code = confupdtype::text), (SELECT words FROM action WHERE code = confdeltype::text),
			CASE WHEN condeferred THEN 'DEFERRABLE INITIALLY DEFERRED' WHEN condeferrable THEN 'DEFERRABLE' ELSE '' END
		FROM pg_constraint WHERE conrelid = $1::text::regclass AND contype = 'f' AND conparentid = 0 ORDER BY conname`, table)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[tabledef.ForeignKey])
}
