package sheet_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
)

func TestAnEncodingIsNeverGuessed(t *testing.T) {
	t.Parallel()
	const gbk = "entity,column,value\nstudent,\xd1\xa7\xba\xc5,id\n"
	for _, c := range [][2]string{{"GBK", gbk}, {"gb18030", gbk}, {"gbk", "\ufeffentity,column,value\nstudent,学号,id\n"}} {
		read, err := sheet.Read(strings.NewReader(c[1]), sheet.Options{Encoding: c[0]})
		require.NoError(t, err)
		assert.Equal(t, "学号", read.Rules[0].Columns[0].Name)
	}
	for _, c := range [][2]string{{"", gbk}, {"utf-8", gbk}, {"gbk", gbk + "\xd1\n"}} {
		_, err := sheet.Read(strings.NewReader(c[1]), sheet.Options{Encoding: c[0]})
		require.ErrorIs(t, err, sheet.ErrEncoding, c[0])
	}
	_, err := sheet.Read(strings.NewReader(gbk), sheet.Options{Encoding: "ansi"})
	assert.ErrorContains(t, err, `"ansi" is no known encoding`)
}

func TestAChineseSheetOfRules(t *testing.T) {
	t.Parallel()
	const file = "字段对照表\n序号,实体,目标表,对方字段,取值：,业务含义,主键,建表,负责人\n" +
		"1,student,pupil,,,学生,no、列１,是,\n" +
		`2,student,pupil,phone,"mask（列１，３，１０） + ""（１）""",电话（１）,,,李` + "\n" +
		",合计,,1项,,,,,\n"
	read, err := sheet.Read(strings.NewReader(file), sheet.Options{Headings: map[string]string{"对方字段": "column", "序号": ""}})
	require.NoError(t, err)
	assert.Equal(t, sheet.Rules{
		Rules: []config.Rule{{
			Entity: "student", Table: "pupil", Description: "学生", Key: []string{"no", "列１"}, Create: true,
			Columns: []config.Column{{Name: "phone", Value: `mask(列１,3,10) + "（１）"`, Description: "电话（１）"}},
		}},
		Skipped: []string{`the column "负责人"`, "the total on line 5"},
	}, read)

	for want, headings := range map[string]map[string]string{
		"the headings are missing":  nil,
		`cannot stand for "colunm"`: {"对方字段": "colunm"},
		`has no heading "备注"`:       {"对方字段": "column", "备注": "description"},
		`"column" appears twice`:    {"对方字段": "column", "序号": "column"},
	} {
		_, err := sheet.Read(strings.NewReader(file), sheet.Options{Headings: headings})
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryLineNamesAKnownEntity(t *testing.T) {
	t.Parallel()
	const start = "column,entity,value\nid,student,id\n"
	known := sheet.Options{Entities: []string{"student", "total"}}
	for last, rules := range map[string]int{",*,": 2, ",total,": 2, "total,student,0": 1, "Total,,2": 1} {
		read, err := sheet.Read(strings.NewReader(start+last), known)
		require.NoError(t, err, last)
		assert.Len(t, read.Rules, rules, last)
		assert.Equal(t, last == "Total,,2", len(read.Skipped) > 0, last)
	}
	_, err := sheet.Read(strings.NewReader(start+"id,studnet,id"), known)
	require.ErrorContains(t, err, `line 3: "studnet" is no entity`)
	_, err = sheet.Read(strings.NewReader(start+",填表人：李,"), sheet.Options{})
	assert.ErrorContains(t, err, `line 3: "填表人：李" is no entity`)
}
