package mapping

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

var (
	idColumn = wire.Column{Name: "id", Kind: wire.Int, Type: "integer"}
	pupil    = wire.Schema{Entity: "pupil", Engine: "postgres", Key: []string{"id"}, Columns: []wire.Column{
		idColumn, {Name: "full_name", Kind: wire.Text, Type: "text"}, {Name: "phone", Kind: wire.Text, Type: "text"},
	}}
	newTable = writer.Destination{Table: target.Table{Name: "pupil"}, Missing: true, Follows: true}
	ownTable = writer.Destination{Table: target.Table{
		Name: "pupil", Engine: "postgres", Key: []string{"id"}, Required: []string{"id", "FullName"}, Columns: []wire.Column{
			idColumn, {Name: "FullName", Kind: wire.Text, Type: "character varying(4)"},
			{Name: "phone", Kind: wire.Int, Type: "integer", Nullable: true},
		},
	}}
)

func from(column string, steps ...Step) Chain {
	return Chain{Origin: FromColumn, Value: column, Steps: steps}
}

func check(g *Grid) Report {
	record := []wire.Value{{Text: "1", Valid: true}, {Text: "Lin Yi", Valid: true}, {Text: "13812345678", Valid: true}}
	return g.Check(Trial{Records: [][]wire.Value{record}, Reveal: func(r config.Rule) config.Rule { return r }})
}

func TestOnlyChangedLinesChange(t *testing.T) {
	def := config.Rule{Entity: "pupil", Where: "id > 0", Columns: []config.Column{
		{Name: "phone", Value: "len( phone )+id /* odd */"}, {Name: "FullName", Value: "full_name | upper()"}, {Name: "id", Value: "id"},
	}}
	for _, opened := range []config.Rule{def, {Entity: "pupil", Create: true}} {
		saved, err := Open(opened, pupil, ownTable).Rule()
		require.NoError(t, err)
		assert.Equal(t, opened, saved)
	}

	g := Open(def, pupil, ownTable)
	g.Line("t-FullName").Meaning = "姓名"
	reopened := Open(def, pupil, ownTable)
	require.NoError(t, reopened.Apply(g.Edits()))
	saved, err := reopened.Rule()
	require.NoError(t, err)
	def.Columns[1].Description = "姓名"
	assert.Equal(t, def, saved)
}

func TestProblemsAreOnTheirLines(t *testing.T) {
	g := Open(config.Rule{Entity: "pupil", Columns: []config.Column{{Name: "id", Value: "id"}}}, pupil, ownTable)
	report := check(g)
	assert.True(t, report.Blocked())
	assert.Contains(t, report.Rows[1].Notes[0].Text, "needs a value")
	assert.Empty(t, report.Rows[2].Notes)
	assert.Equal(t, []string{"full_name", "phone"}, g.Unused())

	g.FillMatches()
	report = check(g)
	assert.Contains(t, report.Rows[1].Notes[0].Text, "may not fit")
	assert.Equal(t, []string{"6", "character varying(4)"}, report.Rows[1].Notes[1].Args)
	assert.False(t, report.Rows[1].Blocked())
	assert.Equal(t, []string{"text", "integer"}, report.Rows[2].Notes[0].Args)
	assert.True(t, report.Rows[2].Blocked())

	g.Line("t-FullName").Chain = from("id", Step{Function: "lookup", Args: []string{"1", "one", "", ""}})
	g.Line("t-phone").Chain = from("full_name", Step{Function: "int"})
	report = check(g)
	assert.False(t, report.Blocked())
	assert.Equal(t, "one", report.Rows[1].Results[0].After.Text)
	assert.Contains(t, report.Rows[2].Notes[0].Text, "fails on a real record")
}

func TestKeyFollowsItsLine(t *testing.T) {
	g := Open(config.Rule{Entity: "pupil", Create: true}, pupil, newTable)
	g.Line("t-id").Entry = Entry{Target: "code", Chain: from("id", Step{Function: "sha256"})}
	g.Line("t-phone").Chain = Chain{}
	g.Line("t-full_name").Chain = Chain{Origin: FromText, Value: "phone"}
	assert.False(t, check(g).Blocked())
	saved, err := g.Rule()
	require.NoError(t, err)
	assert.Equal(t, []string{"code"}, saved.Key)
	assert.Equal(t, []config.Column{{Name: "code", Value: "sha256(id)"}, {Name: "full_name", Value: `"phone"`}}, saved.Columns)
}

func TestLeavingAllOutDoesNotMeanAll(t *testing.T) {
	g := Open(config.Rule{Entity: "pupil", Create: true}, pupil, newTable)
	for i := range g.Lines {
		g.Lines[i].Chain = Chain{}
	}
	_, err := g.Rule()
	assert.ErrorIs(t, err, ErrNoColumns)
}

func TestASheetThatComesBackUnchangedChangesNothing(t *testing.T) {
	saved, schemas := []config.Rule{{Entity: "pupil", Create: true}}, map[string]wire.Schema{"pupil": pupil}
	spelled := SpellOut(saved, schemas)
	require.Len(t, spelled[0].Columns, 3)
	assert.Equal(t, saved, Fold(spelled, saved, schemas))
	spelled[0].Columns = spelled[0].Columns[:2]
	assert.Equal(t, spelled, Fold(spelled, saved, schemas))
}
