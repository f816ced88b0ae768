package targettest

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// SQLEngine is what the suite needs to know of a SQL engine.
type SQLEngine struct {
	New      func(config.URL) (target.Target, error)
	Database func(testing.TB) *testenv.DB
	Keeps    func(kind wire.Kind, text string) bool // as in Engine

	// Hex is an expression for the hexadecimal digits of the bytes %s. WireText returns one for the wire
	// text of a column that Install made, or for its bytes if it is binary.
	Hex      string
	WireText func(kind wire.Kind, column string) string

	SetNewerFormat    string // an UPDATE that sets the ledger's format to 99
	Folded            string // a text type that ignores case
	Identity          string // the definition of a primary key that the database numbers
	IgnoresLimits     bool   // whether a column keeps a value beyond its declared length or scale
	DefersForeignKeys bool   // whether a foreign key can be deferred
}

// RunSQL is Run, and the tests of types and constraints.
func RunSQL(t *testing.T, e SQLEngine) {
	Run(t, Engine{New: e.New, Keeps: e.Keeps, Place: func(t *testing.T) Place { return e.place(t, e.Database(t)) }})
	for name, test := range map[string]func(*sqlFixture){
		"describe":                  describe,
		"plan is a script":          planIsScript,
		"new tables beside others":  newTables,
		"marks":                     marks,
		"altered columns":           alteredColumns,
		"altered types":             alteredTypes,
		"altered key":               alteredKey,
		"altered by two":            alteredByTwo,
		"script for a user's table": scriptForUsersTable,
		"newer format":              newerFormat,
		"missing table or column":   missingTableOrColumn,
		"nothing is cut or rounded": nothingIsCut,
		"narrowed column":           narrowedColumn,
		"other kinds":               otherKinds,
		"many bad rows":             manyBadRows,
		"required columns":          requiredColumns,
		"keys equal only here":      foldedKeys,
		"two subscribers, one row":  twoSubscribers,
		"largest note":              largestEntry,
		"identity":                  identity,
		"unique key as the key":     uniqueKeyAsKey,
		"swapped unique values":     swappedUniques,
		"shifted unique values":     shiftedUniques,
		"taken unique value":        takenUnique,
		"foreign keys":              foreignKeys,
		"self reference":            selfReference,
		"cycle of tables":           cycleOfTables,
		"random references":         randomReferences,
		"cycle of rows":             cycleOfRows,
		"refusals in sets":          refusalsInSets,
		"no cascade":                noCascade,
		"changed key of a parent":   changedParentKey,
		"changed key, same value":   changedKeyOfReferredValue,
		"changed key, late child":   changedKeyBeforeChildren,
		"replaced parent":           replacedParent,
		"deferred foreign keys":     deferredForeignKeys,
	} {
		if name == "deferred foreign keys" && !e.DefersForeignKeys {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(e.fixture(t))
		})
	}
}

func (e SQLEngine) fixture(t testing.TB) *sqlFixture {
	db := e.Database(t)
	return &sqlFixture{fixture: newFixture(t, Engine{New: e.New}, e.place(t, db)), db: db, sql: e}
}

func (e SQLEngine) place(t testing.TB, db *testenv.DB) Place {
	return Place{URL: db.URL, Row: func(table target.Table, key wire.Key) map[string]string {
		var list, where []string
		for i, c := range table.Columns {
			digits := fmt.Sprintf(e.Hex, e.WireText(c.Kind, c.Name))
			list = append(list, fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s END", c.Name, digits))
			if i < len(key) {
				where = append(where, fmt.Sprintf("lower(%s) = '%x'", digits, key[i]))
			}
		}
		found := db.Text(fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(list, ", "), table.Name, strings.Join(where, " AND ")))
		if found == "" {
			return nil
		}
		row := map[string]string{}
		for i, digits := range strings.Split(found, "|") {
			if c := table.Columns[i]; digits != "NULL" {
				raw, err := hex.DecodeString(digits)
				require.NoError(t, err)
				row[c.Name] = string(raw)
				if c.Kind == wire.Bytes {
					row[c.Name] = base64.StdEncoding.EncodeToString(raw)
				}
			}
		}
		return row
	}}
}

type sqlFixture struct {
	*fixture
	db  *testenv.DB
	sql SQLEngine
}

// given runs the user's own DDL, and installs the ledger.
func (r *sqlFixture) given(script string) {
	r.Helper()
	r.db.Exec(script)
	r.install()
}

// to returns a write such as "seat id who:int", whose first column is the key. Values are text
// unless a kind is stated.
func (r *sqlFixture) to(action target.Action, spec string, rows ...[]wire.Value) target.Write {
	r.Helper()
	fields := strings.Fields(spec)
	w := target.Write{Table: r.describe(target.Table{Name: fields[0]}), Action: action, KeyLen: 1, Rows: rows}
	for _, field := range fields[1:] {
		name, kind, stated := strings.Cut(field, ":")
		if !stated {
			kind = string(wire.Text)
		}
		w.Columns = append(w.Columns, column(name, wire.Kind(kind)))
	}
	return w
}

func (r *sqlFixture) upsert(spec string, rows ...[]wire.Value) target.Write {
	r.Helper()
	return r.to(target.Upsert, spec, rows...)
}

// requireRows checks a query's result, its rows separated by spaces.
func (r *sqlFixture) requireRows(want, query string) {
	r.Helper()
	require.Equal(r, want, strings.ReplaceAll(r.db.Text(query), "\n", " "))
}

// summarize returns refusals as "write/row", with "!" after a conflict.
func summarize(refusals []target.Refusal) string {
	var all []string
	for _, f := range refusals {
		all = append(all, fmt.Sprintf("%d/%d%s", f.Write, f.Row, map[bool]string{true: "!"}[f.Conflict]))
	}
	return strings.Join(all, " ")
}
