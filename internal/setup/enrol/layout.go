package enrol

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
)

// levelWords holds the Chinese words for the usual levels of a scope.
var levelWords = map[string][]string{
	"province": {"省", "省份"},
	"city":     {"市", "城市", "地市", "市州"},
	"district": {"区县", "县区", "区", "县"},
	"county":   {"区县", "县区", "县"},
	"school":   {"学校"},
	"campus":   {"校区"},
	"class":    {"班级"},
}

var codeSuffix = regexp.MustCompile(`_?(code|id|no)$`)

// layoutOf returns the headings that a hub's list of schools may have.
func layoutOf(hub *config.Hub) sheet.Layout {
	layout := sheet.Layout{
		Required: append([][]string{{"scope"}}, deepestScopes(hub)...),
		Optional: []string{"grant", "name", "description", "entities"},
		Synonyms: map[string][]string{
			"scope":       {"范围", "数据范围", "授权范围"},
			"grant":       {"授权", "授权名", "授权名称"},
			"name":        {"学校名称", "学校全称", "学校名", "校名", "单位名称", "机构名称", "名称", "学校", "单位"},
			"description": {"描述"},
			"entities":    {"实体", "实体列表", "业务实体", "业务类型"},
		},
	}
	for _, level := range slices.Concat(layout.Required[1:]...) {
		// A bare word comes last: beside 学校代码, the column 学校 holds names.
		for _, suffix := range []string{"代码", "编码", "编号", "标识码", ""} {
			for _, word := range levelWords[codeSuffix.ReplaceAllString(level, "")] {
				layout.Synonyms[level] = append(layout.Synonyms[level], word+suffix)
			}
		}
	}
	return layout
}

// deepestScopes returns the sets of columns that can hold a scope. A shorter set is left out: a misspelt
// "school" must not turn every school into its district.
func deepestScopes(hub *config.Hub) (sets [][]string) {
	deepest := 1
	for _, e := range hub.Entities {
		deepest = max(deepest, len(e.Scope))
	}
	for _, e := range slices.Backward(hub.Entities) {
		levels := strings.Split(strings.ToLower(strings.Join(e.Scope, "\x00")), "\x00")
		isListed := slices.ContainsFunc(sets, func(set []string) bool { return slices.Equal(set, levels) })
		if len(e.Scope) == deepest && !isListed {
			sets = append(sets, levels)
		}
	}
	return sets
}
