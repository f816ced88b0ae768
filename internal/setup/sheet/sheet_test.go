package sheet_test

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1"))
	m.Run()
}

func TestRulesComeBackExactlyAndNoCellIsAFormula(t *testing.T) {
	t.Parallel()
	character := rapid.SampledFrom([]rune("a林'\"=+-@,;[] \t\r\n\x00"))
	text := rapid.Map(rapid.StringOfN(character, 0, 5, -1), func(s string) string { return strings.Trim(s, " ") })
	filled := text.Filter(func(s string) bool { return s != "" })
	columns := rapid.Custom(func(t *rapid.T) (columns []config.Column) {
		for _, name := range rapid.SliceOfNDistinct(filled, 0, 3, rapid.ID).Draw(t, "names") {
			columns = append(columns, config.Column{Name: name, Value: filled.Draw(t, "value"), Description: text.Draw(t, "description")})
		}
		return columns
	})
	rule := rapid.Custom(func(t *rapid.T) config.Rule {
		r := config.Rule{Entity: rapid.SampledFrom([]string{"student", "教师"}).Draw(t, "entity"), Table: text.Draw(t, "table"),
			Columns: columns.Draw(t, "columns")}
		if rapid.Bool().Draw(t, "more") {
			r.Description, r.Where, r.Each = text.Draw(t, "description"), text.Draw(t, "where"), text.Draw(t, "each")
			r.Key, r.Create = rapid.SliceOfN(filled, 1, 2).Draw(t, "key"), rapid.Bool().Draw(t, "create")
			r.Delete, r.Deleted = config.DeleteSoft, columns.Draw(t, "deleted")
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		rules := rapid.SliceOfN(rule, 1, 5).Draw(t, "rules")
		var file bytes.Buffer
		require.NoError(t, sheet.Write(&file, rules))

		lines, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(file.String(), "\ufeff"))).ReadAll()
		require.NoError(t, err)
		for _, cells := range lines {
			for _, cell := range cells {
				require.NotRegexp(t, `^\s*[-+=@]`, cell)
			}
		}
		back, err := sheet.Read(&file, sheet.Options{})
		require.NoError(t, err)
		require.Equal(t, rules, back.Rules)
	})
}

func TestPlainRulesNeedFiveHeadings(t *testing.T) {
	t.Parallel()
	var file strings.Builder
	require.NoError(t, sheet.Write(&file, []config.Rule{{Entity: "fee", Columns: []config.Column{{Name: "owed", Value: "-paid"}}}}))
	assert.Equal(t, "\ufeff"+`"entity","table","column","value","description"`+"\r\n"+`"fee","","owed","'-paid",""`+"\r\n", file.String())
}

func TestReadsWhatSpreadsheetsSave(t *testing.T) {
	t.Parallel()
	want := []config.Rule{
		{Entity: "student", Table: "pupil",
			Columns: []config.Column{{Name: "no", Value: "id", Description: "学号"}, {Name: "kind", Value: "'a'"}}},
		{Entity: "teacher", Columns: []config.Column{{Name: "id", Value: "id"}}},
	}
	for name, file := range map[string]string{
		"commas": "entity,table,column,value,description\nstudent,pupil,no,id,学号\nteacher,,id,id\nstudent,pupil,kind,'a',",
		"semicolons": "\ufeff Entity ;TABLE;Column;Value;Description;Owner, if any;\r\nstudent ;pupil;no;id;学号;Li;\r\n" +
			"student;pupil;kind;'a';;;\r\nteacher;;id;id;;;\r\n;;;;;;\r\n ;;;;;;\r\n\r\n",
		"spaces": "entity, table, column, value, description, where\nstudent, pupil\u3000, no , id, 学号, \nteacher, , id, id\n" +
			"student, pupil, kind, 'a', ",
		"tabs": "description\tvalue\tcolumn\ttable\tentity\n学号\tid\tno\tpupil\tstudent\n\t\"'a'\"\tkind\tpupil\tstudent\n" +
			"\tid\tid\t\tteacher\n",
	} {
		rules, err := sheet.Read(strings.NewReader(file), sheet.Options{})
		require.NoError(t, err, name)
		assert.Equal(t, want, rules.Rules, name)
	}
}

func TestBadSheetsNameTheLineAndTheRemedy(t *testing.T) {
	t.Parallel()
	const headings = "entity,table,column,value,where,create\n"
	for file, problems := range map[string][]string{
		"":                                      {"headings are missing"},
		"student,pupil,no,id\n":                 {"headings are missing"},
		headings + "a,b,c,\xd1\xa7\xba\xc5\n":   {"CSV UTF-8"},
		"\xff\xfee\x00n\x00":                    {"line 1: the headings are missing"},
		"entity,column,value,Value\n":           {`line 1: the heading "value" appears twice`},
		headings + `a,b,c,name + " "` + "\n":    {"line 2", "double those inside"},
		headings + "a,b,c,mask(x,1,2,3)\n":      {"line 2: has more cells"},
		headings + "a,b,c,x,y > 1\na,b,,,,ja\n": {"line 2: where, each", "line 3: create is neither"},
		headings + ",b,c,x\na,b,,x\na,b,c,\na,b,d,x\na,b,d,y\n": {
			"line 2: the entity is missing", "line 3: the column is missing",
			"line 4: the column c has no value", "line 6: the column d has a value already",
		},
	} {
		_, err := sheet.Read(strings.NewReader(file), sheet.Options{})
		for _, problem := range problems {
			assert.ErrorContains(t, err, problem, file)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestASheetPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	_, err := sheet.Read(endless{}, sheet.Options{})
	require.ErrorContains(t, err, "larger than 16 MiB")

	const headings = "entity,column,value"
	for want, rest := range map[string]string{
		"line 2: is longer than 256 KiB": "\nkid,id," + strings.Repeat("x", 256<<10),
		"more than 50000 lines":          strings.Repeat("\nkid,id,id", 50_000),
		"more than 2000000 cells":        strings.Repeat("\n"+strings.Repeat(",", 1000), 2000),
		"more than 1000 columns":         strings.Repeat(",own", 1000),
		"has a value already":            strings.Repeat("\nkid,id,id", 40_000),
	} {
		_, err := sheet.Read(strings.NewReader(headings+rest), sheet.Options{})
		require.ErrorContains(t, err, want)
		assert.Less(t, len(err.Error()), 20_000, want)
	}
}
