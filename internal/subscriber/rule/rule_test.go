package rule_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

var (
	student = wire.Schema{Entity: "student", Engine: "postgres", Key: []string{"id"}, Columns: []wire.Column{
		{Name: "id", Kind: wire.BigInt, Type: "bigint"},
		{Name: "name", Kind: wire.Text, Type: "varchar(20)"},
		{Name: "grade", Kind: wire.Int, Type: "integer", Nullable: true},
		{Name: "marks", Kind: wire.Array, Element: wire.Decimal, Type: "numeric[]", Nullable: true},
	}}
	pupil = target.Table{Name: "pupil", Engine: "mysql", Key: []string{"no"}, Unique: [][]string{{"label", "year"}}, Columns: []wire.Column{
		{Name: "label", Kind: wire.Text, Nullable: true},
		{Name: "no", Kind: wire.BigInt},
		{Name: "year", Kind: wire.Int},
		{Name: "gone_at", Kind: wire.Instant, Type: "timestamp", Nullable: true},
	}}
	hash = target.Table{Name: "student"}
)

// columns takes "name=expression".
func columns(pairs ...string) (columns []config.Column) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		columns = append(columns, config.Column{Name: name, Value: value})
	}
	return columns
}

func values(texts ...string) []wire.Value {
	values := make([]wire.Value, len(texts))
	for i, text := range texts {
		if text != "NULL" {
			values[i] = wire.Value{Text: text, Valid: true}
		}
	}
	return values
}

func show(columns []wire.Column, rows ...[]wire.Value) (lines []string) {
	for _, row := range rows {
		var cells []string
		for i, v := range row {
			if !v.Valid {
				v.Text = "NULL"
			}
			cells = append(cells, columns[i].Name+"="+v.Text)
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	return lines
}

func compile(t testing.TB, def config.Rule, table target.Table) *rule.Rule {
	r, err := rule.Compile(def, student, table)
	require.NoError(t, err)
	return r
}

func rows(t *testing.T, r *rule.Rule, record ...string) []string {
	rows, err := r.Rows(values(record...))
	require.NoError(t, err)
	return show(r.Columns, rows...)
}

func TestTheKeyComesFirst(t *testing.T) {
	t.Parallel()
	def := config.Rule{Columns: columns("label=upper(name)", "no=id", "year=grade")}
	r := compile(t, def, pupil)
	assert.Equal(t, []string{"no=7 label=LIN year=8"}, rows(t, r, "7", "lin", "8", "NULL"))
	assert.Equal(t, 1, r.KeyLen)
	assert.True(t, r.SameKey)

	def.Key = []string{"year", "label"}
	r = compile(t, def, pupil)
	assert.Equal(t, []string{"year=8 label=LIN no=7"}, rows(t, r, "7", "lin", "8", "NULL"))
	assert.Equal(t, 2, r.KeyLen)
	assert.False(t, r.SameKey)

	assert.False(t, compile(t, config.Rule{Columns: columns("no=id + 1")}, pupil).SameKey)
	assert.True(t, compile(t, config.Rule{}, hash).SameKey)
}

func TestWhereKeepsOnlyWhatIsTrue(t *testing.T) {
	t.Parallel()
	r := compile(t, config.Rule{Where: "not (grade < 7)", Columns: columns("no=id", "year=56 / grade")}, pupil)
	assert.Equal(t, []string{"no=1 year=8"}, rows(t, r, "1", "a", "7", "NULL"))
	assert.Empty(t, rows(t, r, "1", "a", "0", "NULL"))
	assert.Empty(t, rows(t, r, "1", "a", "NULL", "NULL"))
}

func TestEachMakesARowOfEveryItem(t *testing.T) {
	t.Parallel()
	r := compile(t, config.Rule{Each: "marks", Where: "item > 1", Key: []string{"id", "n"},
		Columns: columns("id=id", "n=index", "mark=item")}, hash)
	assert.Equal(t, []string{"id=1 n=0 mark=1.10", "id=1 n=3 mark=3"}, rows(t, r, "1", "a", "7", "{1.10,NULL,1,3}"))
	assert.Empty(t, rows(t, r, "1", "a", "7", "{}"))
	assert.Empty(t, rows(t, r, "1", "a", "7", "NULL"))
	assert.Equal(t, wire.Decimal, r.Columns[2].Kind)
	assert.False(t, r.SameKey)
}

func TestABadRecordNamesItsColumn(t *testing.T) {
	t.Parallel()
	marks := config.Rule{Each: "marks", Key: []string{"id", "x"}, Columns: columns("id=id", "x=item")}
	for _, c := range []struct {
		def            config.Rule
		marks          string
		column, reason string
	}{
		{config.Rule{Columns: columns("id=id", "x=int(name)")}, "NULL", "x", "not a finite number"},
		{config.Rule{Columns: columns("id=id", "x=1 / grade")}, "NULL", "x", "division by zero"},
		{config.Rule{Where: "1 % grade == 0"}, "NULL", "", "where: division by zero"},
		{config.Rule{Each: `json(string(grade))`, Key: marks.Key, Columns: marks.Columns}, "NULL", "",
			"each: the JSON value is not an array"},
		{marks, "{1,NULL}", "x", "the key is NULL"},
		{marks, "{1,2,1.0}", "x", "items 0 and 2 give the same key"},
		{marks, "{" + strings.Repeat("1,", 500_000) + "1}", "", "filter the list"},
	} {
		_, err := compile(t, c.def, hash).Rows(values("1", "private", "0", c.marks))
		var failure *rule.Error
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, c.column, failure.Column)
		assert.Contains(t, failure.Reason, c.reason)
		assert.NotContains(t, failure.Reason, "private")
	}
}

func TestALiveRowResetsWhatASoftDeleteWrites(t *testing.T) {
	t.Parallel()
	r := compile(t, config.Rule{Columns: columns("no=id", "year=grade"), Delete: config.DeleteSoft,
		Deleted: columns("year=0", "gone_at=now()")}, pupil)
	assert.Equal(t, []string{"no=1 year=7 gone_at=NULL"}, rows(t, r, "1", "a", "7", "NULL"))

	before := time.Now().Truncate(time.Second)
	marks, err := r.DeletedValues()
	require.NoError(t, err)
	assert.Equal(t, []string{"year=0 gone_at=" + marks[1].Text}, show(r.Deleted, marks))
	at, err := time.Parse(time.RFC3339, marks[1].Text)
	require.NoError(t, err)
	assert.WithinRange(t, at, before, time.Now())
}

func TestCompileReportsEveryProblem(t *testing.T) {
	t.Parallel()
	keyless := pupil
	keyless.Key = nil
	for _, c := range []struct {
		def      config.Rule
		table    target.Table
		problems []string
	}{
		{config.Rule{Where: "grade", Columns: columns("no=ID", "Label=name", "year=null", "gone_at=grade", "x=id", "x=id")}, pupil,
			[]string{
				"where: needs a bool", `column no: the entity has no column "ID"; write "id"`, "write it as label", "year: is always NULL",
				"the type timestamp cannot take", "column x: the table has no such column", "x: is given twice",
			}},
		{config.Rule{}, pupil, []string{`column marks: the table has no such column that can be written; list`,
			"no value for the key column no"}},
		{config.Rule{Columns: columns("no=id")}, keyless, []string{"has no primary key"}},
		{config.Rule{Key: []string{"label"}, Columns: columns("label=name")}, pupil,
			[]string{"neither the table's primary key nor a unique key"}},
		{config.Rule{Columns: columns("no=id + 1")}, hash, []string{"no column is a plain copy of the entity's key column id"}},
		{config.Rule{Each: "marks", Columns: columns("id=id", "x=item")}, hash, []string{"[id] is the same for every item"}},
		{config.Rule{Each: "name", Columns: columns("id=id", "x=item + nope")}, hash, []string{"each: needs a list", `no column "nope"`}},
		{config.Rule{Columns: columns("no=id"), Delete: config.DeleteSoft, Deleted: columns("no=0", "year=0", "label=name")}, pupil,
			[]string{
				"no: is part of the key", "year: a live row would set it to NULL", "a removed record has no columns",
			}},
	} {
		_, err := rule.Compile(c.def, student, c.table)
		for _, problem := range c.problems {
			assert.ErrorContains(t, err, problem)
		}
	}
}

func TestKeysEqualOnlyAtTheTargetAreRefused(t *testing.T) {
	t.Parallel()
	name := []wire.Column{{Name: "name", Kind: wire.Text}}
	login := wire.Schema{Engine: "postgres", Columns: name, Key: []string{"name"}}
	table := target.Table{Engine: "mysql", Columns: name, Key: login.Key, Folded: login.Key}
	for _, def := range []config.Rule{{}, {Columns: columns(`name="u-" + name`)}} {
		_, err := rule.Compile(def, login, table)
		assert.ErrorContains(t, err, "binary collation")
	}
	login.Engine = "mysql"
	_, err := rule.Compile(config.Rule{}, login, table)
	assert.NoError(t, err)
	login.Engine = "postgres"
	table.Engine = "postgres"
	name[0].Type = "public.citext"
	_, err = rule.Compile(config.Rule{}, login, table)
	assert.NoError(t, err, "the source's key ignores case as well")
}

func TestCreateKeepsTheTypesOfCopies(t *testing.T) {
	t.Parallel()
	def := config.Rule{Entity: "student", Create: true, Columns: columns("label=name", "no=id", "half=grade / 2"),
		Delete: config.DeleteSoft, Deleted: columns("gone=true")}
	table, err := rule.Create(def, student)
	require.NoError(t, err)
	assert.Equal(t, target.Table{Name: "student", Engine: "postgres", Key: []string{"no"}, Columns: []wire.Column{
		{Name: "no", Kind: wire.BigInt, Type: "bigint"},
		{Name: "label", Kind: wire.Text, Type: "varchar(20)", Nullable: true},
		{Name: "half", Kind: wire.Decimal, Nullable: true},
		{Name: "gone", Kind: wire.Bool, Nullable: true},
	}}, table)
	assert.True(t, compile(t, def, table).SameKey)
}

func TestDraftMatchesNamesLoosely(t *testing.T) {
	t.Parallel()
	named := func(names ...string) (columns []wire.Column) {
		for _, name := range names {
			columns = append(columns, wire.Column{Name: name, Kind: wire.Text})
		}
		return columns
	}
	schema := wire.Schema{Entity: "student", Columns: named("pupil_no", "in", "a_b", "ab", "姓名"), Key: []string{"pupil_no"}}
	table := target.Table{Name: "pupil", Columns: named("serial", "PupilNo", "IN", "AB", "姓名"), Key: []string{"serial"},
		Unique: [][]string{{"PupilNo"}}}
	def, source, unmapped := rule.Draft(schema, table)
	assert.Equal(t, config.Rule{Entity: "student", Table: "pupil", Key: []string{"PupilNo"},
		Columns: columns("PupilNo=pupil_no", "IN=in", "姓名=姓名")}, def)
	assert.Equal(t, []string{"a_b", "ab"}, source)
	assert.Equal(t, []string{"serial", "AB"}, unmapped)
	_, err := rule.Compile(def, schema, table)
	require.NoError(t, err)

	def, _, _ = rule.Draft(schema, target.Table{Name: "student", Columns: schema.Columns})
	assert.Equal(t, config.Rule{Entity: "student"}, def)
}

func TestKeysForHashingAreHidden(t *testing.T) {
	t.Parallel()
	def := config.Rule{Where: "hmac(名, 'one') != `two`",
		Columns: columns("a=hmac(hmac(x, `two`), \"one\") + \"one\"", `b=x | hmac("one")`, `c=hmac(x, "one`)}
	var hider rule.KeyHider
	assert.Equal(t, config.Rule{Where: "hmac(名, '${HASH_KEY_1}') != `two`", Columns: columns(
		"a=hmac(hmac(x, `${HASH_KEY_2}`), \"${HASH_KEY_1}\") + \"one\"", `b=x | hmac("${HASH_KEY_1}")`, "c=${HASH_KEY_3}",
	)}, hider.Hide(def))
	assert.Equal(t, `x | hmac("one")`, def.Columns[1].Value)
}

var mapped = config.Rule{Where: "grade >= 7", Columns: columns(
	"id=id", "name=name", "grade=grade", `origin="hub"`, `label=name + " " + string(grade)`, "upper=upper(name)",
	`stage={7: "one", 8: "two"}[grade] ?? "other"`, "masked=mask(name, 1, 1)", "next=grade + 1", "fee=round(grade * 1.15, 1)",
)}

func TestRowsIsSafeForConcurrentUse(t *testing.T) {
	t.Parallel()
	r := compile(t, config.Rule{Columns: columns("id=id", `x=let n = name; join(map(marks, n + string(# + id)), "")`)}, hash)
	var group sync.WaitGroup
	for id := range 8 {
		group.Go(func() {
			for range 200 {
				rows, err := r.Rows(values(strconv.Itoa(id), "n", "7", "{0,10}"))
				assert.NoError(t, err)
				assert.Equal(t, []string{fmt.Sprintf("id=%d x=n%[1]dn1%[1]d", id)}, show(r.Columns, rows...))
			}
		})
	}
	group.Wait()
}

func BenchmarkTenMappedColumns(b *testing.B) {
	r, record := compile(b, mapped, hash), values("9007199254740993", "Lin Yi", "8", "NULL")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := r.Rows(record); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkCompile14400Columns(b *testing.B) {
	for b.Loop() {
		for range 1440 {
			compile(b, mapped, hash)
		}
	}
}
