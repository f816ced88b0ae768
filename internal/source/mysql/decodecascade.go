package mysql

import (
	"context"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// addCascades listens to the tables where a cascade can start, since the binlog lacks the rows that one changes.
func (d *logDecoder) addCascades(ctx context.Context) error {
	tables := &catalog{db: d.source.db, definitions: map[mysqldb.Table]definition{}}
	for _, e := range d.entities {
		for _, sqlName := range e.Tables() {
			name, err := d.source.resolve(sqlName)
			if err != nil {
				return err
			}
			keys, _, err := tables.cascadingKeys(ctx, name)
			if err != nil {
				return err
			}
			for _, key := range keys {
				d.listen(ctx, key.parent, e.Name, nil, rereadOnCascade(e, key))
			}
		}
	}
	return nil
}

func rereadOnCascade(e source.Entity, key *foreignKey) func(context.Context, rowChange) ([]source.Change, error) {
	return func(_ context.Context, row rowChange) ([]source.Change, error) {
		differs, known := row.differs(key.referenced)
		if row.op == source.Delete && key.onDelete != "" || row.op == source.Update && key.onUpdate != "" && (differs || !known) {
			return []source.Change{everyRecord(e)}, nil
		}
		return nil, nil
	}
}
