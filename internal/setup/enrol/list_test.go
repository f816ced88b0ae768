package enrol_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/enrol"
	"github.com/tidings/tidings/internal/setup/sheet"
)

var (
	hub = &config.Hub{Entities: []config.Entity{
		{Name: "office", Scope: []string{"city", "district"}},
		{Name: "student", Scope: []string{"city", "district", "school"}},
	}}
	widths    = enrol.Codes{Digits: []int{4, 2, 3}}
	published = enrol.Codes{Published: func() ([]wire.Scope, error) {
		return []wire.Scope{"5101/07", "5101/07/101", "5101/08/001", "5101/08/1"}, nil
	}}
)

const headings = "name,city,district,school\n"

func TestReadTakesWhatSpreadsheetsSave(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		text  string
		codes enrol.Codes
	}{
		"plain":               {headings + "A,5101,07,101\n", published},
		"zeros stripped":      {headings + "A,5101,7,101\n", widths},
		"taken for a date":    {"name,scope\nA,5101/7/101\n", widths},
		"guarded codes":       {headings + `A,'5101,"=""07""",101`, published},
		"title and blanks":    {"\ufeffSchools;;\r\n\r\n Name ;Scope;Phone;\r\n;;\r\nA ; 5101/07/101 ;1;\r\n", published},
		"tabs in UTF-16":      {"\xff\xfe" + strings.Join(strings.Split("name\tscope\nA\t5101/07/101\n", ""), "\x00") + "\x00", published},
		"a stray NUL":         {headings + "A\x00,5101,07,101\n", widths},
		"carriage returns":    {"name,scope\rA,5101/07/101\r", published},
		"full-width digits":   {"name,scope\nA,５１０１／７／１０１\n", widths},
		"Chinese headings":    {"名单\n序号,学校 名称,市代码,区县代码,学校代码\n1,A,5101,07,101\n合　计,共1所,,,\n", published},
		"names beside codes":  {"学校,城市,区县,区县编码,学校编号\nA,5101,武侯,07,101\n", published},
		"own names first":     {"学校名称,范围," + headings + "B,5101,A,5101,07,101\n", published},
		"Excel's total row":   {headings + "A,5101,07,101\n汇总,1,1,1\n", widths},
		"a total with sums":   {headings + "A,5101,07,101\nTotal:,5101,7,101\n,,,\n", widths},
		"vouched for by hand": {headings + "A,5101,07,101\n", enrol.Codes{AsWritten: true}},
	} {
		list, err := enrol.Read(strings.NewReader(c.text), sheet.Options{}, hub, c.codes)
		require.NoError(t, err, name)
		assert.Equal(t, []enrol.School{{Grant: "5101-07-101", Description: "A", Scope: "5101/07/101"}}, list.Schools, name)
	}
}

func TestReadNeverGuessesAScope(t *testing.T) {
	t.Parallel()
	away := enrol.Codes{Published: func() ([]wire.Scope, error) { return nil, errors.New("refused") }}
	for _, c := range []struct {
		text  string
		codes enrol.Codes
		want  string
	}{
		{headings + "A,5101,7,101", published, "line 2: 5101/7/101 looks like the hub's scope 5101/07/101"},
		{headings + "A,5101,08,1", published, "looks like the hub's scope 5101/08/001"},
		{headings + "A,5101,9,101", published, "the hub has no records in 5101/9/101"},
		{headings + "A,5101,07,101", away, "cannot be read (refused)"},
		{headings + "A,5.1E+09,07,101", widths, `"5.1E+09" looks rewritten`},
		{headings + "A,5101,7.0,101", widths, `"7.0" looks rewritten`},
		{headings + `A,"5,101",07,101`, widths, `"5,101" looks rewritten`},
		{headings + "A,5101,#N/A,101", widths, "looks rewritten"},
		{headings + "A,51O1,07,101", widths, "is not made of the digits"},
		{headings + "A,NaN,07,101", published, "the hub has no records"},
		{"scope\n5101-07-10", widths, "looks rewritten"},
		{"scope\n510107101123456000", enrol.Codes{Digits: []int{18}, Published: published.Published}, "the hub has no records"},
		{"scope\n7/10/5101", widths, `"5101" has more than the 3 digits`},
		{"scope\n5101/07/101/3", widths, "has 4 levels"},
		{headings + "A,5101,07,", widths, "line 2: the school is empty"},
		{headings + "A,5101,07", widths, "the school is empty"},
		{"name,scope\nA,", widths, "the scope is empty"},
		{"scope\n5101/07/", widths, "has an empty level"},
		{"scope\n5101/#", enrol.Codes{AsWritten: true}, "a wildcard"},
		{"city,district,shcool\n5101,07,101", widths, "as in: name,city,district,school"},
		{headings + "A, the first,5101,07,101", widths, "more cells than headings"},
		{headings + "A,5101,07,101\n\nB,5101,7,101", widths, "line 4: the grant 5101-07-101 is on line 2 too"},
		{"grant,scope\n../x,5101", widths, "cannot name a grant"},
		{"scope,entities\n5101,pupil", widths, `no entity "pupil"`},
		{"范围,实体\n5101,pupil", widths, `no entity "pupil"`},
		{"scope,entities\n5101,、", widths, "names no entity"},
		{headings + "小计,5101,14,202\nA,5101,07,101", widths, "line 2: is a total"},
		{"scope,Scope\n5101,5102", widths, "appears twice"},
		{headings + "\xd1\xa7\xba\xc5,5101,07,101", widths, "CSV UTF-8"},
		{headings, widths, "has no line below"},
	} {
		list, err := enrol.Read(strings.NewReader(c.text), sheet.Options{}, hub, c.codes)
		assert.ErrorContains(t, err, c.want, c.text)
		assert.Empty(t, list)
	}
}
