package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

var _ target.KeyNormalizer = (*tx)(nil)

// opaque reports whether only the server knows which texts are one value of a column. Its equality may
// also join values that it stores differently, such as the intervals 1 day and 24 hours.
func opaque(c wire.Column) bool {
	return c.Kind == wire.JSON || c.Kind == wire.Array || c.Kind == wire.Other
}

// Normalize lets the server parse and print the texts. If the server rejects one, it bisects them to leave only that one
// unchanged. A value that the column would round keeps its digits, so that writing it is still refused.
func (x *tx) Normalize(ctx context.Context, column wire.Column, texts []string) error {
	if x.conn == nil {
		return sqltarget.ErrEnded
	}
	if !opaque(column) {
		return nil
	}
	c := &sqltarget.Column{Column: column}
	exact := cast("t", c)
	stored := exact + "::" + c.Type
	query := fmt.Sprintf(`SELECT format('%%s', CASE WHEN %s THEN %s ELSE %s END)
		FROM unnest($1::text[]) WITH ORDINALITY v(t, n) ORDER BY n`,
		unequal(exact, stored, c), exact, stored)
	given := pgdb.Array(pgtype.TextOID, texts, func(text string) (string, bool) { return text, true })
	set := sqltarget.RowSet{Shape: &sqltarget.Shape{Table: &sqltarget.Table{}}}
	results, err := x.try(ctx, set, []statement{{sql: query, params: [][]byte{given}}})
	_, refused := errors.AsType[*sqltarget.RowError](err)
	switch {
	case refused && len(texts) == 1:
		return nil
	case refused:
		if err := x.Normalize(ctx, column, texts[:len(texts)/2]); err != nil {
			return err
		}
		return x.Normalize(ctx, column, texts[len(texts)/2:])
	case err != nil:
		return x.target.wrapErr(err)
	}
	for i, row := range results[0].Rows {
		texts[i] = string(row[0])
	}
	return nil
}
