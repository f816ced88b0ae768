package sqltarget

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/sqlrows"
)

// Lookup returns for each row of a row set the first width columns of the stored row with exactly its
// key, or nil. The suffix ends each query.
func Lookup(ctx context.Context, conn *sql.Conn, d Dialect, s RowSet, width int, suffix string) ([][]wire.Value, error) {
	key := s.Columns[:s.KeyLen]
	found := make([][]wire.Value, 0, len(s.Rows))
	for rows := range Chunks(s.Rows, d.Syntax().Chunk/s.KeyLen, func(row []wire.Value) int { return Size(row[:s.KeyLen]) }) {
		stored, err := read(ctx, conn, d, s.Table, s.Columns[:width], AnyKey(d, key, len(rows))+suffix, Args(nil, d, key, rows...))
		if err != nil {
			return nil, err
		}
		byKey := make(map[string][]wire.Value, len(stored))
		for _, row := range stored {
			byKey[canonicalRowKey(key, row)] = row
		}
		for _, row := range rows {
			found = append(found, byKey[canonicalRowKey(key, row)])
		}
	}
	return found, nil
}

func read(ctx context.Context, conn *sql.Conn, d Dialect, t *Table, columns []*Column, where string, args []any) ([][]wire.Value, error) {
	texts := make([]sql.NullString, len(columns))
	fields := make([]any, len(columns))
	for i := range texts {
		fields[i] = &texts[i]
	}
	var rows [][]wire.Value
	err := sqlrows.ForEach(ctx, conn, "SELECT "+Join(columns, ", ", d.Read)+" FROM "+t.Name+" WHERE "+where, args, fields, func() {
		row := make([]wire.Value, len(columns))
		for i, text := range texts {
			if text.Valid {
				row[i] = wire.Value{Text: d.ToWire(columns[i], text.String), Valid: true}
			}
		}
		rows = append(rows, row)
	})
	return rows, err
}

func canonicalRowKey(key []*Column, row []wire.Value) string {
	text := key[0].canonical(row[0].Text)
	for i := 1; i < len(key); i++ {
		text += "\xff" + key[i].canonical(row[i].Text)
	}
	return text
}

// KeyOf returns the key that has these values.
func KeyOf(row []wire.Value) wire.Key {
	key := make(wire.Key, len(row))
	for i, v := range row {
		key[i] = v.Text
	}
	return key
}

func (c *Column) same(a, b wire.Value) bool {
	return a == b || a.Valid && b.Valid && c.canonical(a.Text) == c.canonical(b.Text)
}

// canonical returns one text for all the ways to write the same value.
func (c *Column) canonical(text string) string {
	switch c.Kind {
	case wire.Decimal, wire.Float:
		if n, ok := parseNumeral(text); ok {
			return n.reduced().String()
		}
	case wire.Timestamp, wire.Instant:
		if at, ok := parseDateTime(c.Kind, text); ok {
			return at.Format(time.RFC3339Nano)
		}
	case wire.Time:
		return TrimFraction(text)
	case wire.JSON:
		return canonicalJSON(text)
	}
	return text
}

// TrimFraction drops the zeros that end a fraction of a second.
func TrimFraction(text string) string {
	if !strings.Contains(text, ".") {
		return text
	}
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}
