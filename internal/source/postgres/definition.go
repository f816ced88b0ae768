package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/db/tabledef"
)

// Definition implements source.DefinitionReader.
func (s *Source) Definition(ctx context.Context, table string) (def tabledef.Table, err error) {
	err = s.transact(ctx, beginRead, func(tx pgx.Tx) error {
		def, err = pgdb.Definition(ctx, tx, tableName(table))
		return err
	})
	return def, s.wrapError(err)
}

// FreeSequences implements source.SequenceReader.
func (s *Source) FreeSequences(ctx context.Context) ([]tabledef.Counter, error) {
	sequences, err := pgdb.FreeSequences(ctx, s.pool)
	return sequences, s.wrapError(err)
}
