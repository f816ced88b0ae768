package mysql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var servers = map[string]func(testing.TB) *testenv.DB{"MariaDB": testenv.MariaDB, "MySQL": testenv.MySQL}

// rig is a source with its position, and an independent client of its database.
type rig struct {
	*testenv.DB
	t        testing.TB
	source   *mysql.Source
	entities []source.Entity
	position source.Position
}

func onBoth(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for name, database := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, database(t)))
		})
	}
}

func newRig(t testing.TB, db *testenv.DB) *rig {
	r := &rig{DB: db, t: t}
	r.connect(db.URL)
	return r
}

func (r *rig) isMariaDB() bool { return strings.Contains(r.Text("SELECT VERSION()"), "MariaDB") }

func (r *rig) connect(url config.URL) {
	var err error
	r.source, err = mysql.New(source.Options{URL: url, Hub: "edu"})
	require.NoError(r.t, err)
	r.t.Cleanup(r.source.Close)
}

func (r *rig) describe(definitions ...config.Entity) {
	r.t.Helper()
	r.entities = nil
	for _, def := range definitions {
		e, err := r.source.Describe(r.t.Context(), def)
		require.NoError(r.t, err, def.Name)
		r.entities = append(r.entities, e)
	}
}

func (r *rig) install(definitions ...config.Entity) {
	r.t.Helper()
	r.describe(definitions...)
	err := r.source.Install(r.t.Context(), r.entities)
	if err == nil && r.position == nil {
		r.position, err = r.source.Origin(r.t.Context())
	}
	require.NoError(r.t, err)
}

func whole(table string) config.Entity { return config.Entity{Name: table, Table: table} }

func (r *rig) scan(read func([]source.Change, source.Snapshot)) {
	r.t.Helper()
	var err error
	r.position, err = r.source.Scan(r.t.Context(), r.entities, r.position, 50_000,
		func(changes source.Changes, snap source.Snapshot) error {
			read(changes.List, snap)
			return nil
		})
	require.NoError(r.t, err)
}

// changes scans, and returns each change as its operation and key.
func (r *rig) changes() (spelled []string) {
	r.t.Helper()
	r.scan(func(changes []source.Change, _ source.Snapshot) {
		for _, c := range changes {
			spelled = append(spelled, fmt.Sprintf("%d %s", c.Op, strings.Join(c.Key, "|")))
		}
	})
	return spelled
}

// rows returns the sorted rows of some records, formatted as by DB.Text.
func (r *rig) rows(snap source.Snapshot, e source.Entity, keys ...wire.Key) (rows []string) {
	r.t.Helper()
	require.NoError(r.t, snap.Read(r.t.Context(), e, keys, func(row [][]byte, _ bool) error {
		values := make([]string, len(row))
		for i, value := range row {
			values[i] = string(value)
			if value == nil {
				values[i] = "NULL"
			}
		}
		rows = append(rows, strings.Join(values, "|"))
		return nil
	}))
	slices.Sort(rows)
	return rows
}

// keys pages through an entity one key at a time.
func (r *rig) keys(snap source.Snapshot, e source.Entity) (keys []wire.Key) {
	r.t.Helper()
	for after := wire.Key(nil); ; after = keys[len(keys)-1] {
		page, err := snap.Keys(r.t.Context(), e, after, 1)
		require.NoError(r.t, err)
		if len(page) == 0 {
			return keys
		}
		require.NotContains(r.t, keys, page[0])
		keys = append(keys, page...)
	}
}

// load scans, and returns every row of the first entity.
func (r *rig) load() (rows []string) {
	r.t.Helper()
	r.scan(func(_ []source.Change, snap source.Snapshot) {
		rows = r.rows(snap, r.entities[0], r.keys(snap, r.entities[0])...)
	})
	return rows
}

func (r *rig) findings(severity source.Severity) (text string) {
	r.t.Helper()
	findings, err := r.source.Check(r.t.Context(), r.entities)
	require.NoError(r.t, err)
	for _, f := range findings {
		if f.Severity == severity {
			text += f.Entity + ": " + f.Text + "\n"
		}
	}
	return text
}

// series is a table of the numbers i from 1 to n, for n up to 100,000.
func series(n int) string {
	const digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 " +
		"UNION SELECT 8 UNION SELECT 9)"
	return fmt.Sprintf("(SELECT 1 + a.d + b.d*10 + c.d*100 + d.d*1000 + e.d*10000 i "+
		"FROM %[1]s a, %[1]s b, %[1]s c, %[1]s d, %[1]s e HAVING i <= %d ORDER BY i) series", digits, n)
}
