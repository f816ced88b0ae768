package pgdb

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/client/wire"
)

// Columns returns the columns of a table, named as in SQL, or none if there is no such table.
// A domain has the Kind and the Type of its base, which any other database knows too.
func Columns(ctx context.Context, q Querier, table string) ([]wire.Column, error) {
	return resolve(ctx, q, `SELECT attnum::int8, attname::text, atttypid, atttypmod, NOT attnotnull FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped`, table)
}

// Fields is Columns for the result of a query, where any column may be NULL.
func Fields(ctx context.Context, q Querier, fields []pgconn.FieldDescription) ([]wire.Column, error) {
	names := make([]string, len(fields))
	types := make([]uint32, len(fields))
	modifiers := make([]int32, len(fields))
	for i, f := range fields {
		names[i] = f.Name
		types[i] = f.DataTypeOID
		modifiers[i] = f.TypeModifier
	}
	return resolve(ctx, q, `SELECT place, name, type, modifier, true
		FROM unnest($1::text[], $2::oid[], $3::int4[]) WITH ORDINALITY f(name, type, modifier, place)`, names, types, modifiers)
}

// resolve returns the columns that the query listed selects. It follows a domain to its base type, and an array to its element.
func resolve(ctx context.Context, q Querier, listed string, args ...any) ([]wire.Column, error) {
	rows, _ := q.Query(ctx, `
		WITH RECURSIVE step(place, name, type, modifier, nullable, is_array, depth) AS (
			SELECT *, false, 0 FROM (`+listed+`) listed
			UNION ALL
			SELECT place, name, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
				CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE modifier END,
				nullable AND (is_array OR NOT t.typnotnull), is_array OR t.typtype <> 'd', depth + 1
			FROM step JOIN pg_type t ON t.oid = step.type
			WHERE t.typtype = 'd' OR NOT is_array AND t.typinput = 'array_in'::regproc)
		SELECT DISTINCT ON (place) name, type, format_type(type, modifier), typcategory IN ('S', 'E'), nullable, is_array
		FROM step JOIN pg_type t ON t.oid = step.type ORDER BY place, depth DESC`, args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (c wire.Column, err error) {
		var (
			oid             uint32
			isText, isArray bool
		)
		err = row.Scan(&c.Name, &oid, &c.Type, &isText, &c.Nullable, &isArray)
		c.Kind = KindOf(oid)
		if isText {
			c.Kind = wire.Text
		}
		if isArray {
			c.Element = c.Kind
			c.Kind = wire.Array
			c.Type += "[]"
		}
		return c, err
	})
}

// KindOf returns the kind of a built-in type other than text and arrays, and Other for the rest.
func KindOf(oid uint32) wire.Kind {
	if kind, known := kinds[oid]; known {
		return kind
	}
	return wire.Other
}

var kinds = map[uint32]wire.Kind{
	pgtype.BoolOID: wire.Bool, pgtype.Int2OID: wire.Int, pgtype.Int4OID: wire.Int, pgtype.Int8OID: wire.BigInt,
	pgtype.NumericOID: wire.Decimal, pgtype.Float4OID: wire.Float, pgtype.Float8OID: wire.Float,
	pgtype.ByteaOID: wire.Bytes, pgtype.UUIDOID: wire.UUID, pgtype.DateOID: wire.Date, pgtype.TimeOID: wire.Time,
	pgtype.TimestampOID: wire.Timestamp, pgtype.TimestamptzOID: wire.Instant, pgtype.JSONOID: wire.JSON, pgtype.JSONBOID: wire.JSON,
}
