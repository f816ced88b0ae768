package targettest

import (
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

func describe(r *sqlFixture) {
	r.given(`CREATE TABLE room (id int PRIMARY KEY);
		CREATE TABLE bed (pos int NOT NULL, room int NOT NULL, code varchar(9) NOT NULL, size int NOT NULL DEFAULT 1, note text,
			twice int GENERATED ALWAYS AS (pos * 2) STORED,
			PRIMARY KEY (room, pos), UNIQUE (code), FOREIGN KEY (room) REFERENCES room (id))`)
	bed := r.describe(target.Table{Name: "bed"})
	var names []string
	for _, c := range bed.Columns {
		names = append(names, c.Name)
		assert.Equal(r, c.Name == "note", c.Nullable, c.Name)
	}
	assert.Equal(r, []string{"pos", "room", "code", "size", "note"}, names)
	assert.Equal(r, wire.Text, bed.Columns[2].Kind)
	assert.Equal(r, []string{"room", "pos"}, bed.Key)
	assert.Equal(r, [][]string{{"code"}}, bed.Unique)
	assert.Equal(r, []string{"pos", "room", "code"}, bed.Required)
	room := r.describe(target.Table{Name: "room"})
	assert.Equal(r, []target.ForeignKey{{Parent: room.Name, From: []string{"room"}, To: []string{"id"}}}, bed.ForeignKeys)
	_, err := r.target.Describe(r.Context(), "nowhere")
	assert.ErrorIs(r, err, target.ErrNoTable)
	for _, name := range []string{"my bed", "bed-room", "a.b.c.d", `"bed`} {
		_, err = r.target.Describe(r.Context(), name)
		assert.ErrorAs(r, err, new(target.NameError), name)
	}
}

func planIsScript(r *sqlFixture) {
	const odd = "it's \"odd\" `?; --"
	table := newTable(1, column("select", wire.Text), column(odd, wire.Int))
	table.Name = `"Order; ? 学"`
	table.Engine = "postgres"
	table.Columns[1].Type = "int); DROP TABLE x; --"
	_, err := r.target.Checkpoint(r.Context(), r.subscriber)
	require.ErrorContains(r, err, "tidings apply")

	statements, err := r.target.Plan(r.Context(), []target.Table{table})
	require.NoError(r, err)
	_, err = r.target.Describe(r.Context(), table.Name)
	require.ErrorIs(r, err, target.ErrNoTable, "a plan changes nothing")
	r.db.Exec(strings.Join(statements, ";\n"))
	statements, err = r.target.Plan(r.Context(), []target.Table{table})
	require.NoError(r, err)
	assert.Empty(r, statements)

	w := target.Write{Table: r.describe(table), Columns: table.Columns, KeyLen: 1, Rows: [][]wire.Value{row("k", "7")}}
	r.write(w)
	r.write(w)
	r.requireRows("k|7", "SELECT * FROM "+w.Table.Name)
	assert.Equal(r, []wire.Key{{"k"}}, r.keys(table, 1))
}

func newerFormat(r *sqlFixture) {
	r.install()
	r.db.Exec(r.sql.SetNewerFormat)
	require.ErrorContains(r, r.target.Install(r.Context(), nil), "upgrade tidings")
	_, err := r.target.Checkpoint(r.Context(), r.subscriber)
	require.ErrorContains(r, err, "upgrade tidings")
	_, err = r.target.Begin(r.Context(), r.subscriber, 0)
	require.ErrorContains(r, err, "upgrade tidings")
}

func missingTableOrColumn(r *sqlFixture) {
	r.given("CREATE TABLE seat (id int PRIMARY KEY, who text)")
	w := r.upsert("seat id who", row("1", "a secret"))
	r.write(w)
	fail := func(ddl string) error {
		r.db.Exec(ddl)
		tx := r.begin()
		defer tx.Rollback(r.Context())
		refusals, err := tx.Write(r.Context(), []target.Write{w})
		require.Error(r, err)
		assert.NotContains(r, err.Error(), "a secret")
		assert.Empty(r, refusals)
		return err
	}
	assert.ErrorContains(r, fail("ALTER TABLE seat DROP COLUMN who"), "who")
	assert.ErrorIs(r, fail("DROP TABLE seat"), target.ErrNoTable)
	r.db.Exec("CREATE TABLE seat (id int PRIMARY KEY, who text)")
	r.write(w)
	r.requireRows("1|a secret", "SELECT * FROM seat")
}

func nothingIsCut(r *sqlFixture) {
	r.given(`CREATE TABLE fee (id int PRIMARY KEY, n bigint, amount decimal(5,2), label varchar(3), born date, must int NOT NULL DEFAULT 0);
		INSERT INTO fee VALUES (1, 1, 1.25, 'old', '2000-01-01', 1)`)
	const everything = "SELECT * FROM fee"
	before := r.db.Text(everything)
	unfit := [][2]string{
		{"n:decimal", "1.5"}, {"n:bigint", "9223372036854775808"}, {"n", "12abc"}, {"n", ""}, {"n:float", "NaN"},
		{"amount:decimal", "0.10000000000000000001"}, {"amount:float", "Infinity"}, {"label:bytes", "/w=="},
		{"born", "today"}, {"born", "03/04/2024"}, {"born:date", "2023-02-29"}, {"born:date", "0000-00-00"},
		{"born:timestamp", "2024-03-05T08:00:00"}, {"must", null},
	}
	if !r.sql.IgnoresLimits {
		unfit = append(unfit, [][2]string{
			{"amount:decimal", "1.005"}, {"amount:decimal", "1000"}, {"amount:float", "1e-7"}, {"label", "four"}, {"label", "abc "},
		}...)
	}
	for _, c := range unfit {
		w := r.upsert("fee id "+c[0], row("1", c[1]), row("2", c[1]))
		refusals := r.try(w)
		require.Equal(r, "0/0 0/1", summarize(refusals), c)
		assert.Equal(r, w.Columns[1].Name, refusals[0].Column, c)
		assert.NotEmpty(r, refusals[0].Reason)
		assert.Equal(r, []target.Comparison{{Key: wire.Key{"1"}, Differs: []string{w.Columns[1].Name}}, {}}, r.compare(w), c)
	}
	assert.Equal(r, "0/0 0/1", summarize(r.try(r.upsert("fee id n", row("1.5", "2"), row(null, "2")))))
	r.write(r.to(target.Delete, "fee id", row("1.2"), row("1x"), row(null)))
	r.requireRows(before, everything)
}

func narrowedColumn(r *sqlFixture) {
	r.given("CREATE TABLE fee (id int PRIMARY KEY, amount decimal(5,2))")
	w := r.upsert("fee id amount", row("1", "1.25"))
	r.write(w)
	r.db.Exec("DROP TABLE fee; CREATE TABLE fee (id int PRIMARY KEY, amount int)")
	assert.Equal(r, "0/0", summarize(r.try(w)))
}

func otherKinds(r *sqlFixture) {
	r.given(`CREATE TABLE mix (id int PRIMARY KEY, n int, flag smallint, amount decimal(8,2), born date,
		label varchar(3), said varchar(40))`)
	w := r.upsert("mix id:decimal n:float flag:bool amount:decimal born label said:bytes",
		row("1.00", "1e+06", "true", "1.2500", "2024-03-05 00:00:00", "学生们", "aGk="))
	r.write(w)
	r.requireRows("1|1000000|1|1.25|2024-03-05|学生们|hi", "SELECT id, n, flag, amount, CAST(born AS char(10)), label, said FROM mix")
	assert.Equal(r, []target.Comparison{{Key: wire.Key{"1"}}}, r.compare(w))

	r.write(r.upsert("mix id amount", row("1", "1.10")))
	assert.Empty(r, r.compare(r.upsert("mix id amount", row("1", "1.1")))[0].Differs)
	assert.Equal(r, []string{"amount"}, r.compare(r.upsert("mix id amount", row("1", "1.11")))[0].Differs)
}

func manyBadRows(r *sqlFixture) {
	r.given("CREATE TABLE mark (id int PRIMARY KEY, score int, CHECK (score < 100)); INSERT INTO mark VALUES (3, 50)")
	w := r.upsert("mark id score")
	var want []string
	for i := range 600 {
		w.Rows = append(w.Rows, row(strconv.Itoa(i), "1"))
		if i%3 == 0 {
			w.Rows[i][1].Text = "100"
			want = append(want, "0/"+strconv.Itoa(i))
		}
	}
	assert.Equal(r, strings.Join(want, " "), summarize(r.try(w)))
	r.requireRows("401|450", "SELECT count(*), sum(score) FROM mark")
}

// requiredColumns has two rules own different columns of one row.
func requiredColumns(r *sqlFixture) {
	r.given("CREATE TABLE pupil (id int PRIMARY KEY, name varchar(9) NOT NULL, tel varchar(9)); INSERT INTO pupil VALUES (1, 'lin', NULL)")
	refusals := r.try(
		r.upsert("pupil id tel", row("1", "111"), row("2", "222"), row("3", "333")),
		r.upsert("pupil id name", row("3", "wu")))
	require.Equal(r, "0/1!", summarize(refusals))
	assert.Equal(r, "name", refusals[0].Column)
	r.requireRows("1|lin|111 3|wu|333", "SELECT * FROM pupil ORDER BY id")
}

func identity(r *sqlFixture) {
	r.given("CREATE TABLE ticket (id " + r.sql.Identity + ", who text)")
	r.write(r.upsert("ticket id who", row("0", "zero"), row("7", "a")))
	r.write(r.upsert("ticket id who", row("7", "b")))
	r.requireRows("0|zero 7|b", "SELECT * FROM ticket ORDER BY id")
}

func uniqueKeyAsKey(r *sqlFixture) {
	r.given("CREATE TABLE ticket (id " + r.sql.Identity + ", code varchar(9) UNIQUE, who text)")
	r.write(r.upsert("ticket code who", row("a", "first")))
	r.write(r.upsert("ticket code who", row("a", "second")))
	r.write(r.upsert("ticket code who", row("b", "third")))
	r.requireRows("1|a|second 2|b|third", "SELECT * FROM ticket ORDER BY id")
	r.write(r.to(target.Delete, "ticket code", row("a")))
	r.requireRows("2|b|third", "SELECT * FROM ticket")
}
