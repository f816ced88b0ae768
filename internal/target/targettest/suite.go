// Package targettest is the conformance suite of the target contract. Run holds for every engine,
// and RunSQL adds what concerns those with typed columns and constraints.
package targettest

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// Engine is what the suite needs to know of an engine.
type Engine struct {
	New func(config.URL) (target.Target, error)

	// Place returns a database for one test. Tests may share one, as Run makes up its own names for
	// tables and subscribers.
	Place func(t *testing.T) Place

	// Keeps reports whether the engine must take this value into a table that Install made. If not, it
	// must refuse it. Nil means that it takes them all.
	Keeps func(kind wire.Kind, text string) bool
}

// Place is a database, and a way to read it that uses none of the engine's code.
type Place struct {
	URL config.URL

	// Row returns the wire text of a row's columns, leaving out those that are NULL or absent, or nil
	// if there is no such row. The table has the Columns and the Key that Install was given.
	Row func(table target.Table, key wire.Key) map[string]string
}

// Run tests what every engine must do.
func Run(t *testing.T, engine Engine) {
	for name, test := range map[string]func(*fixture){
		"checkpoint":               checkpoint,
		"stale step":               staleStep,
		"racing workers":           racingWorkers,
		"rollback":                 rollback,
		"snapshot":                 snapshotSeesOneStep,
		"notes":                    entries,
		"paging notes":             pagingEntries,
		"installing at once":       installingAtOnce,
		"actions":                  actions,
		"order within a call":      orderWithinCall,
		"keys that look alike":     keysThatLookAlike,
		"values":                   values,
		"erased fields":            erasedFields,
		"compare":                  compare,
		"paging keys in a backlog": pagingKeys,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, engine, engine.Place(t)))
		})
	}
}

// fixture is one test's target, with a subscriber that counts its own steps.
type fixture struct {
	testing.TB
	Place
	engine     Engine
	target     target.Target
	subscriber string
	step       int64
}

func newFixture(t testing.TB, engine Engine, place Place) *fixture {
	r := &fixture{TB: t, Place: place, engine: engine, subscriber: uniqueName("reader")}
	r.target = r.connect()
	return r
}

func uniqueName(name string) string { return name + "_" + strings.ToLower(rand.Text()[:10]) }

// connect stands for another process.
func (r *fixture) connect() target.Target {
	opened, err := r.engine.New(r.URL)
	require.NoError(r, err)
	r.Cleanup(opened.Close)
	return opened
}

func (r *fixture) install(tables ...target.Table) {
	r.Helper()
	require.NoError(r, r.target.Install(r.Context(), tables))
}

// create installs a table whose first keyLen columns are its key.
func (r *fixture) create(keyLen int, columns ...wire.Column) target.Table {
	r.Helper()
	table := newTable(keyLen, columns...)
	r.install(table)
	return table
}

func newTable(keyLen int, columns ...wire.Column) target.Table {
	table := target.Table{Name: uniqueName("seat"), Columns: columns}
	for i := range columns {
		columns[i].Nullable = i >= keyLen
		if i < keyLen {
			table.Key = append(table.Key, columns[i].Name)
		}
	}
	return table
}

func column(name string, kind wire.Kind) wire.Column { return wire.Column{Name: name, Kind: kind} }

// seat has the columns id, who and note.
func (r *fixture) seat() target.Table {
	return r.create(1, column("id", wire.Int), column("who", wire.Text), column("note", wire.Text))
}

// null stands for NULL in a row.
const null = `\N`

func row(texts ...string) []wire.Value {
	values := make([]wire.Value, len(texts))
	for i, text := range texts {
		if text != null {
			values[i] = wire.Value{Text: text, Valid: true}
		}
	}
	return values
}

// describe adds the key for an engine whose tables have only a name.
func (r *fixture) describe(table target.Table) target.Table {
	r.Helper()
	described, err := r.target.Describe(r.Context(), table.Name)
	require.NoError(r, err)
	if described.Key == nil {
		described.Key = table.Key
	}
	return described
}

// change returns a write to the named columns, such as "id who", which start with the table's key.
func (r *fixture) change(action target.Action, table target.Table, columns string, rows ...[]wire.Value) target.Write {
	r.Helper()
	w := target.Write{Table: r.describe(table), Action: action, KeyLen: len(table.Key), Rows: rows}
	for name := range strings.FieldsSeq(columns) {
		w.Columns = append(w.Columns, table.Columns[wire.Schema{Columns: table.Columns}.Index(name)])
	}
	return w
}

func (r *fixture) begin() target.Tx {
	r.Helper()
	tx, err := r.target.Begin(r.Context(), r.subscriber, r.step)
	require.NoError(r, err)
	r.Cleanup(func() { tx.Rollback(r.Context()) })
	return tx
}

func (r *fixture) commit(tx target.Tx, entries ...target.LedgerEntry) {
	r.Helper()
	require.NoError(r, tx.Commit(r.Context(), entries, nil))
	r.step++
}

// try commits the writes and returns what was refused.
func (r *fixture) try(writes ...target.Write) []target.Refusal {
	r.Helper()
	tx := r.begin()
	refusals, err := tx.Write(r.Context(), writes)
	require.NoError(r, err)
	r.commit(tx)
	return refusals
}

func (r *fixture) write(writes ...target.Write) {
	r.Helper()
	require.Empty(r, r.try(writes...))
}

func (r *fixture) compare(w target.Write) []target.Comparison {
	r.Helper()
	tx := r.begin()
	defer tx.Rollback(r.Context())
	found, err := tx.Compare(r.Context(), w)
	require.NoError(r, err)
	require.Len(r, found, len(w.Rows))
	return found
}
