package targettest

import (
	"errors"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

func typed(name string, kind wire.Kind, typ string) wire.Column {
	return wire.Column{Name: name, Kind: kind, Type: typ}
}

// kid makes a table for a PostgreSQL source, with two rows.
func (r *sqlFixture) kid() target.Table {
	table := newTable(1, typed("id", wire.Int, "integer"), typed("a", wire.Text, "character varying(5)"),
		typed("b", wire.Text, "text"), typed("fee", wire.Decimal, "numeric(5,2)"))
	table.Name = "kid"
	table.Engine = "postgres"
	r.install(table)
	r.db.Exec("INSERT INTO kid VALUES (1, 'a1', 'b1', 1.25), (2, 'a2', 'b2', 2.25)")
	return table
}

func (r *sqlFixture) alterer() target.Alterer { return r.target.(target.Alterer) }

func (r *sqlFixture) layout(table string) target.Layout {
	r.Helper()
	layout, err := r.alterer().Layout(r.Context(), table)
	require.NoError(r, err)
	return layout
}

func (r *sqlFixture) alteration(changes ...target.ColumnChange) target.Alteration {
	return target.Alteration{From: r.layout("kid"), Engine: "postgres", Columns: changes}
}

func (r *sqlFixture) stamp(table string) target.Stamp {
	stamps, err := r.target.(target.Stamper).Stamps(r.Context(), []string{table})
	require.NoError(r, err)
	return stamps[table]
}

// alter runs in another process, and checks that the table's stamp shows a change and no replacement.
func (r *sqlFixture) alter(a target.Alteration) {
	r.Helper()
	before := r.stamp("kid")
	require.NoError(r, r.connect().(target.Alterer).AlterTable(r.Context(), a))
	after := r.stamp("kid")
	assert.NotEqual(r, before, after)
	assert.False(r, after.Replaces(before), "%v replaces %v", after, before)
}

func (r *sqlFixture) requireRefused(a target.Alteration) {
	r.Helper()
	err := r.alterer().AlterTable(r.Context(), a)
	_, refused := errors.AsType[target.RefusedError](err)
	require.True(r, refused, "%v", err)
	require.Equal(r, a.From, r.layout(a.From.Name))
}

// requireMarks checks the columns, written as "name=identity".
func (r *sqlFixture) requireMarks(want string) {
	r.Helper()
	var found []string
	for _, c := range r.layout("kid").Columns {
		found = append(found, c.Name+"="+c.ID)
	}
	require.ElementsMatch(r, strings.Fields(want), found)
}

var swapNames = []target.ColumnChange{{From: "a", To: wire.Column{Name: "b"}}, {From: "b", To: wire.Column{Name: "a"}}}

func marks(r *sqlFixture) {
	table := r.kid()
	require.True(r, r.layout("kid").Made)
	r.requireMarks("id=id a=a b=b fee=fee")

	const odd = `it's*/--\é%`
	r.db.Exec("ALTER TABLE kid ADD COLUMN mine int")
	r.alter(r.alteration(target.ColumnChange{From: "a", To: wire.Column{Name: "a", ID: odd}}))
	r.requireMarks("id=id a=" + odd + " b=b fee=fee mine=")

	r.db.Exec("DROP TABLE kid; CREATE TABLE kid (id int PRIMARY KEY, a text)")
	r.install(table)
	require.False(r, r.layout("kid").Made, "a table that its owner replaced")
	add := target.ColumnChange{To: column("c", wire.Int)}
	r.requireRefused(r.alteration(add))

	r.db.Exec(r.layout("kid").Handover)
	r.alter(r.alteration(add, target.ColumnChange{From: "id", To: wire.Column{Name: "id", ID: "id"}}))
	r.requireMarks("id=id a= c=c")
}

func alteredColumns(r *sqlFixture) {
	r.kid()
	r.db.Exec("CREATE INDEX by_a ON kid (a)")
	r.alter(r.alteration(swapNames...))
	r.requireMarks("id=id a=b b=a fee=fee")
	r.requireRows("b1|a1 b2|a2", "SELECT a, b FROM kid ORDER BY id")

	r.alter(r.alteration(
		target.ColumnChange{To: wire.Column{Name: "a", ID: "a#2", Kind: wire.Int}},
		target.ColumnChange{From: "a", To: wire.Column{Name: "b", ID: "gone"}, Empty: true},
		target.ColumnChange{From: "b", To: column("fee", wire.Text)},
		target.ColumnChange{From: "fee", Drop: true}))
	r.requireMarks("id=id a=a#2 b=gone fee=a")
	r.write(r.upsert("kid id:int a:int", row("2", "7")))
	r.requireRows("NULL|NULL|a1 7|NULL|a2", "SELECT a, b, fee FROM kid ORDER BY id")
	r.requireRefused(r.alteration(target.ColumnChange{From: "id", Empty: true}))
}

func alteredTypes(r *sqlFixture) {
	table := r.kid()
	judge := func(c wire.Column) target.Fit { return r.alterer().Judge(r.layout("kid"), c.Name, "postgres", c) }
	for _, c := range append(table.Columns, typed("id", wire.Int, "smallint"), typed("b", wire.Text, "character varying(9)")) {
		assert.Equal(r, target.Fits, judge(c), c)
	}
	lossy := typed("b", wire.Int, "integer")
	require.Equal(r, target.Lossy, judge(lossy))
	r.requireRefused(r.alteration(target.ColumnChange{From: "b", To: lossy, Retype: true}))

	for _, wider := range [][]wire.Column{
		{typed("id", wire.BigInt, "bigint"), typed("a", wire.Text, "character varying(40)"), typed("fee", wire.Decimal, "numeric(20,1)")},
		{typed("id", wire.Text, "text"), typed("a", wire.Text, "character varying(100000)")},
	} {
		var changes []target.ColumnChange
		for _, c := range wider {
			require.NotEqual(r, target.Lossy, judge(c), c)
			changes = append(changes, target.ColumnChange{From: c.Name, To: c, Retype: true})
		}
		r.alter(r.alteration(changes...))
		for _, c := range wider {
			assert.Equal(r, target.Fits, judge(c), c)
		}
	}
	r.write(r.upsert("kid id a fee:decimal", row("x", "a much longer one", "123456789012345678")), r.upsert("kid id a", row("2", "new")))
	r.requireRows("1|a1|1.25 2|new|2.25", "SELECT id, a, fee FROM kid WHERE id <> 'x' ORDER BY id")
	r.requireMarks("id=id a=a b=b fee=fee")

	r.db.Exec("UPDATE kid SET b = '7'")
	r.runScript(r.alteration(target.ColumnChange{From: "b", To: lossy, Retype: true}))
	require.Equal(r, target.Fits, judge(lossy))
	require.True(r, r.layout("kid").Made)
}

func alteredKey(r *sqlFixture) {
	r.kid()
	for _, values := range []string{"'same'", "NULL"} {
		r.db.Exec("UPDATE kid SET b = " + values)
		a := r.alteration(target.ColumnChange{To: column("c", wire.Int)})
		a.Key = []string{"b"}
		r.requireRefused(a)
	}
	a := r.alteration(
		target.ColumnChange{From: "id", Empty: true},
		target.ColumnChange{From: "a", To: wire.Column{Name: "code", ID: "code"}})
	a.Key = []string{"code"}
	r.alter(a)
	require.Equal(r, []string{"code"}, r.layout("kid").Key)
	r.write(r.upsert("kid code b", row("a2", "x"), row("a3", "y")))
	r.requireRows("NULL|a1|NULL NULL|a2|x NULL|a3|y", "SELECT id, code, b FROM kid ORDER BY code")
	r.requireMarks("id=id code=code b=b fee=fee")
}

// alteredByTwo swaps two names, which a second run would undo.
func alteredByTwo(r *sqlFixture) {
	r.kid()
	a := r.alteration(swapNames...)
	errs := make([]error, 2)
	var group sync.WaitGroup
	for i := range errs {
		other := r.connect().(target.Alterer)
		group.Go(func() {
			errs[i] = target.ErrBusy
			for errors.Is(errs[i], target.ErrBusy) {
				errs[i] = other.AlterTable(r.Context(), a)
			}
		})
	}
	group.Wait()
	require.Contains(r, errs, nil)
	require.ErrorIs(r, errors.Join(errs...), target.ErrAltered)
	r.requireMarks("id=id a=b b=a fee=fee")
}

func (r *sqlFixture) runScript(a target.Alteration) string {
	r.Helper()
	statements, err := r.alterer().AlterScript(r.Context(), a)
	require.NoError(r, err)
	script := strings.Join(statements, ";\n")
	r.db.Exec(script)
	return script
}

func scriptForUsersTable(r *sqlFixture) {
	r.given(`CREATE TABLE kid (id int PRIMARY KEY, a varchar(9) NOT NULL DEFAULT 'x, (y', n int CHECK (n > 0));
		INSERT INTO kid VALUES (1, 'a1', 5)`)
	script := r.runScript(r.alteration(
		target.ColumnChange{From: "a", To: wire.Column{Name: "given", ID: "a"}, Relax: true},
		target.ColumnChange{From: "n", To: typed("n", wire.Decimal, "numeric(20,2)"), Retype: true},
		target.ColumnChange{To: column("c", wire.Int)}))
	assert.NotContains(r, script, "tidings-column")
	require.False(r, r.layout("kid").Made)
	r.db.Exec("INSERT INTO kid (id, n, c) VALUES (2, 1.25, 3); UPDATE kid SET given = NULL WHERE id = 1")
	r.requireRows("NULL|NULL x, (y|3", "SELECT given, c FROM kid WHERE n IN (5, 1.25) ORDER BY id")
}

func newTables(r *sqlFixture) {
	table := r.kid()
	before := r.stamp("kid")
	r.install(newTable(1, column("id", wire.Int)), newTable(1, column("id", wire.Int)))
	require.False(r, r.stamp("kid").Replaces(before))

	if strings.HasPrefix(before.Storage[0], "created ") {
		return // MySQL tells an account without PROCESS only the second of a table's creation
	}
	r.alter(r.alteration(target.ColumnChange{From: "id", To: typed("id", wire.Text, "text"), Retype: true}))
	r.db.Exec("DROP TABLE kid")
	r.install(table)
	require.True(r, r.stamp("kid").Replaces(before))
}

func erasedFields(r *fixture) {
	eraser, ok := r.target.(target.FieldEraser)
	if !ok {
		r.Skip("its tables have fixed columns")
	}
	table, other := r.seat(), r.seat()
	require.NoError(r, eraser.EraseFields(r.Context(), table, []string{"note"}))
	r.write(r.change(target.Upsert, table, "id who note", row("1", "an", "secret"), row("2", "bo", null)),
		r.change(target.Upsert, other, "id note", row("1", "kept")))
	require.NoError(r, eraser.EraseFields(r.Context(), table, []string{"note", "never"}))
	assert.Equal(r, map[string]string{"id": "1", "who": "an"}, r.Row(table, wire.Key{"1"}))
	assert.Equal(r, map[string]string{"id": "2", "who": "bo"}, r.Row(table, wire.Key{"2"}))
	assert.Equal(r, "kept", r.Row(other, wire.Key{"1"})["note"])
}
