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

// Lookup implements source.Snapshot. It uses both the old and the new values of each changed row.
func (sn *snapshot) Lookup(ctx context.Context, e source.Entity, watched string, changes []source.Change, limit int) ([]wire.Key, error) {
	at := slices.IndexFunc(e.Watch, func(w config.Watch) bool { return w.Table == watched })
	if at < 0 {
		return nil, nil
	}
	verified, err := sn.verifiedTable(ctx, e)
	if err != nil {
		return nil, err
	}
	w := e.Watch[at]
	found := &keySet{limit: limit, seen: map[string]bool{}}
	if w.Keys == "" {
		for _, row := range changedRows(changes) {
			found.add(row.key(w.Key, verified.key))
		}
	} else if err := sn.query(ctx, w, verified.key, changedRows(changes), found); err != nil {
		return nil, classifyError(err)
	}

	// The watched table may write a key in another letter case, so the keys are also read from the entity's own table.
	// Both forms are kept, since a record whose last row was deleted can no longer be found there.
	if !found.full() && slices.ContainsFunc(verified.key, func(c mysqldb.Column) bool { return c.Collation != "" }) {
		for _, condition := range keyConditions(verified.key, found.keys) {
			stored, err := selectKeys(ctx, sn.tx, verified.key, fmt.Sprintf("FROM %s WHERE %s", verified.keySource, condition))
			if err != nil {
				return nil, classifyError(err)
			}
			for _, key := range stored {
				found.add(key)
			}
		}
	}
	return found.keys, nil
}

// changedRow maps a watched row's column names, in lower case, to its values.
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

// key returns the named values as a key, or nil if one is NULL.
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
	parts := make([]sql.NullString, len(key))
	destinations := make([]any, len(key))
	for i := range parts {
		destinations[i] = &parts[i]
	}
	selected := joinEach(key, ", ", func(c mysqldb.Column) string { return "CAST(" + asText(c.Column, quoted(c)) + " AS BINARY)" })
	for _, statement := range t.bind(w.Keys, rows) {
		query := fmt.Sprintf("WITH tidings_keys (%s) AS (%s) SELECT DISTINCT %s FROM tidings_keys LIMIT %d",
			joinEach(key, ", ", quoted), statement, selected, uint64(found.limit)+1)
		err := forEachRow(ctx, sn.tx, query, destinations, func() error {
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
// column = :name. With an IN list in that place, one run finds what a run for each value would.
var byOneColumn = regexp.MustCompile("(?i)^(\\s*SELECT\\s[\\w\\s.,=`]+\\sWHERE\\s+[\\w.`]+)\\s*=\\s*(:\\w+)[\\s;]*$")

// bind returns statements that together run a watch's query for each row. A query that byOneColumn does not match is
// repeated in a UNION, since MariaDB has no LATERAL.
func (t *table) bind(query string, rows []changedRow) (statements []string) {
	chunkSize := 100
	join := func(bound []string) string {
		return joinEach(bound, " UNION ALL ", func(q string) string { return "SELECT * FROM " + derived(q) })
	}
	if m := byOneColumn.FindStringSubmatch(query); m != nil && strings.Count(strings.ToUpper(query), "SELECT") == 1 {
		query = m[2] // only the parameter is bound for each row
		chunkSize = 900
		join = func(bound []string) string { return m[1] + " IN (" + strings.Join(bound, ",") + ")" }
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
			seen[bound] = true
			distinct = append(distinct, bound)
		}
	}
	for chunk := range slices.Chunk(distinct, chunkSize) {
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
		s.seen[name] = true
		s.keys = append(s.keys, key)
	}
}
