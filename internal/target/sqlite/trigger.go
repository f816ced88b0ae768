package sqlite

import (
	"context"
	"database/sql"

	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
)

func (*dialect) Triggers(ctx context.Context, conn *sql.Conn, sqlName string) (triggers []target.Trigger, err error) {
	table, err := parseName(sqlName)
	if err != nil {
		return nil, err
	}
	const query = "SELECT name FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY name"
	var name string
	err = sqlrows.ForEach(ctx, conn, query, []any{table}, []any{&name}, func() {
		trigger := target.Trigger{Name: name, CannotSkip: "a SQLite target fires every trigger", Drop: "DROP TRIGGER " + quote(name)}
		triggers = append(triggers, trigger)
	})
	return triggers, err
}

// CaptureOwner finds none, since no hub captures SQLite.
func (*dialect) CaptureOwner(context.Context, *sql.Conn) (target.CaptureOwner, error) {
	return target.CaptureOwner{}, nil
}
