package mysql

import (
	"context"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/db/tabledef"
)

// Definition implements source.DefinitionReader.
func (s *Source) Definition(ctx context.Context, table string) (tabledef.Table, error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return tabledef.Table{}, err
	}
	defer func() { _ = conn.Close() }()
	return mysqldb.Definition(ctx, conn, table)
}
