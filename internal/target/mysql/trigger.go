package mysql

import (
	"context"
	"database/sql"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
)

const tableAccessDenied = 1142

// Triggers returns those that the server shows to the account. MySQL shows none without the TRIGGER privilege.
func (*dialect) Triggers(ctx context.Context, conn *sql.Conn, sqlName string) (triggers []target.Trigger, err error) {
	table, err := mysqldb.ParseTable(sqlName)
	if err != nil {
		return nil, target.NameError(err.Error())
	}
	database := "DATABASE()"
	if table.Database != "" {
		database = mysqldb.Literal(table.Database)
	}
	query := "SELECT trigger_name FROM information_schema.triggers WHERE event_object_schema = " + database +
		" AND event_object_table = " + mysqldb.Literal(table.Name) + " ORDER BY trigger_name"
	var name string
	err = sqlrows.ForEach(ctx, conn, query, nil, []any{&name}, func() {
		triggers = append(triggers, target.Trigger{
			Name:       name,
			Capture:    strings.HasPrefix(name, "tidings_"),
			CannotSkip: "MySQL and MariaDB fire every trigger",
			Drop:       "DROP TRIGGER " + mysqldb.Table{Database: table.Database, Name: name}.String(),
		})
	})
	return triggers, err
}

func (*dialect) CaptureOwner(ctx context.Context, conn *sql.Conn) (owner target.CaptureOwner, err error) {
	err = conn.QueryRowContext(ctx, "SELECT COALESCE(MAX(hub), '') FROM tidings_capture").Scan(&owner.Hub)
	switch mysqldb.Code(err) {
	case tableAccessDenied:
		return target.CaptureOwner{Unreadable: "tidings_capture"}, nil
	case noSuchTable:
		return target.CaptureOwner{}, nil
	}
	return owner, err
}
