package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// Lookup goes by both the old and the new values of each changed row.
func (sn *snapshot) Lookup(ctx context.Context, e source.Entity, watched string, changes []source.Change, limit int) ([]wire.Key, error) {
	at := slices.IndexFunc(e.Watch, func(w config.Watch) bool { return w.Table == watched })
	if at < 0 {
		return nil, nil
	}
	sh, err := sn.shape(ctx, e)
	if err != nil {
		return nil, err
	}
	w, found := e.Watch[at], &keySet{limit: limit, seen: map[string]bool{}}
	if w.Keys == "" {
		for _, row := range changedRows(changes) {
			found.add(row.key(w.Key, sh.key))
		}
	} else if err := sn.query(ctx, w, sh.key, changedRows(changes), found); err != nil {
		return nil, blame(err)
	}

	// Another table may spell a key in another case. A record that has lost its last row to the
	// change must still be named as it was published.
	if !found.full() && slices.ContainsFunc(sh.key, func(c mysqldb.Column) bool { return c.Collation != "" }) {
		for _, condition := range matching(sh.key, found.keys) {
			spelled, err := selectKeys(ctx, sn.tx, sh.key, fmt.Sprintf("FROM %s WHERE %s", sh.keysIn, condition))
			if err != nil {
				return nil, blame(err)
			}
			for _, key := range spelled {
				found.add(key)
			}
		}
	}
	return found.keys, nil
}

// changedRow holds a watched row's values by their names in lower case.
type changedRow map[string]*string

func changedRows(changes []source.Change) (rows []changedRow) {
	for _, c := range changes {
		var values content
		_ = json.Unmarshal([]byte(c.Values), &values) // a trigger wrote it
		for _, row := range []changedRow{values.Old, values.New} {
			if row != nil {
				rows = append(rows, row)
			}
		}
	}
	return rows
}

// key is nil if a part is NULL.
func (r changedRow) key(names []string, columns []mysqldb.Column) wire.Key {
	key := make(wire.Key, len(names))
	for i, name := range names {
		text := r[strings.ToLower(name)]
		if text == nil {
			return nil
		}
		key[i] = canonical(columns[i].Column, *text)
	}
	return key
}

// query adds the keys that a watch's query finds for the rows.
func (sn *snapshot) query(ctx context.Context, w config.Watch, key []mysqldb.Column, rows []changedRow, found *keySet) error {
	t, err := sn.source.table(ctx, sn.tx, w.Table)
	if err != nil {
		return err
	}
	if _, err := t.watched(w); err != nil {
		return err
	}
	parts, places := make([]sql.NullString, len(key)), make([]any, len(key))
	for i := range parts {
		places[i] = &parts[i]
	}
	selected := list(key, ", ", func(c mysqldb.Column) string { return "CAST(" + asText(c.Column, quoted(c)) + " AS BINARY)" })
	for _, statement := range t.bind(w.Keys, rows) {
		query := fmt.Sprintf("WITH tidings_keys (%s) AS (%s) SELECT DISTINCT %s FROM tidings_keys LIMIT %d",
			list(key, ", ", quoted), statement, selected, uint64(found.limit)+1)
		err := each(ctx, sn.tx, query, places, func() error {
			k := make(wire.Key, len(key))
			for i, part := range parts {
				if !part.Valid {
					return nil
				}
				k[i] = canonical(key[i].Column, part.String)
			}
			found.add(k)
			return nil
		})
		if err != nil || found.full() {
			return err
		}
	}
	return nil
}

// byOneColumn matches the usual query: a plain SELECT, perhaps with joins, whose only condition is
// column = :name. With a list in that place it finds what it would for each value in turn.
var byOneColumn = regexp.MustCompile("(?i)^(\\s*SELECT\\s[\\w\\s.,=`]+\\sWHERE\\s+[\\w.`]+)\\s*=\\s*(:\\w+)[\\s;]*$")

// bind returns statements that between them run a query for each row. Any but the usual query is
// repeated in a UNION, since MariaDB has no LATERAL.
func (t *table) bind(query string, rows []changedRow) (statements []string) {
	step, join := 100, func(bound []string) string {
		return list(bound, " UNION ALL ", func(q string) string { return "SELECT * FROM " + derived(q) })
	}
	if m := byOneColumn.FindStringSubmatch(query); m != nil && strings.Count(strings.ToUpper(query), "SELECT") == 1 {
		query, step, join = m[2], 900, func(bound []string) string { return m[1] + " IN (" + strings.Join(bound, ",") + ")" }
	}
	var distinct []string
	seen := map[string]bool{}
	for _, row := range rows {
		bound := source.MySQL.Replace(query, func(name string) string {
			c, _ := t.column(name)
			if text := row[strings.ToLower(name)]; text != nil {
				return "(" + literal(c.Column, canonical(c.Column, *text)) + ")"
			}
			return "NULL"
		})
		if !seen[bound] {
			seen[bound], distinct = true, append(distinct, bound)
		}
	}
	for chunk := range slices.Chunk(distinct, step) {
		statements = append(statements, join(chunk))
	}
	return statements
}

// keySet gathers distinct keys up to a limit.
type keySet struct {
	keys  []wire.Key
	seen  map[string]bool
	limit int
}

func (s *keySet) full() bool { return len(s.keys) >= s.limit }

func (s *keySet) add(key wire.Key) {
	if name := key.String(); key != nil && !s.seen[name] && !s.full() {
		s.seen[name], s.keys = true, append(s.keys, key)
	}
}
