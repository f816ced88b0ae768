// Package sqlrows reads the results of queries through database/sql.
package sqlrows

import (
	"context"
	"database/sql"
)

// ForEach runs a query. It scans each row of the result into the fields, and then calls each.
func ForEach(ctx context.Context, conn *sql.Conn, query string, args, fields []any, each func()) error {
	rows, err := conn.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}
