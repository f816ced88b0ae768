package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

var _ source.LayoutReader = (*Source)(nil)

// Layout implements source.LayoutReader.
func (s *Source) Layout(ctx context.Context, def config.Entity) (layout source.Layout, err error) {
	err = s.transact(ctx, beginRead, func(tx pgx.Tx) error {
		layout, err = layoutOf(ctx, tx, def)
		return err
	})
	return layout, s.wrapError(err)
}

// layoutOf prepares a query and does not run it. That sees today's catalog whatever the snapshot, needs no privilege
// on the columns, and keeps them from being altered until the transaction ends.
func layoutOf(ctx context.Context, tx pgx.Tx, def config.Entity) (layout source.Layout, err error) {
	prepared, err := tx.Conn().PgConn().Prepare(ctx, "", "SELECT * FROM "+rowsOf(def)+" r", nil)
	if err != nil {
		return layout, classifyError("listing the columns", err)
	}
	for _, field := range prepared.Fields {
		column := source.LayoutColumn{Name: field.Name, Type: fmt.Sprint(field.DataTypeOID)}
		if def.Query == "" {
			layout.Table = fmt.Sprint(field.TableOID)
			column.Number = int(field.TableAttributeNumber)
		}
		layout.Columns = append(layout.Columns, column)
	}
	return layout, nil
}

// checkNames fails if a private column has been given the name of a published one.
func (s *snapshot) checkNames(ctx context.Context, e source.Entity) error {
	if !e.Layout.HasPrivate() {
		return nil
	}
	return pgx.BeginFunc(ctx, s.tx, func(savepoint pgx.Tx) error {
		now, err := layoutOf(ctx, savepoint, e.Entity)
		if err != nil {
			return err
		}
		return e.CheckNames(now)
	})
}
