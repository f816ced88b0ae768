package sheet

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/tidings/tidings/internal/config"
)

// Rules is what a sheet of rules holds.
type Rules struct {
	Rules   []config.Rule // in the order of their first lines
	Skipped []string      // see Table.Skipped
}

var rulesLayout = Layout{
	Required: [][]string{{"entity", "column", "value"}},
	Optional: []string{"table", "description", "where", "each", "key", "create", "delete", "deleted"},
	Synonyms: map[string][]string{
		"entity":      {"实体", "实体名", "实体名称", "业务实体", "业务类型"},
		"table":       {"目标表", "目标表名", "表", "表名", "表名称"},
		"column":      {"目标列", "目标列名", "目标字段", "目标字段名", "列", "列名", "字段", "字段名", "字段名称"},
		"value":       {"值", "取值", "表达式", "转换规则", "源列", "源字段", "源字段名", "来源字段"},
		"description": {"业务含义", "含义", "说明", "描述", "字段说明", "备注"},
		"where":       {"条件", "筛选条件", "过滤条件"},
		"each":        {"展开"},
		"key":         {"键", "主键"},
		"create":      {"建表", "自动建表"},
		"delete":      {"删除方式"},
		"deleted":     {"删除后的值"},
	},
}

// Read returns the rules of an .xlsx or CSV file. Its error joins the problems of all lines.
func Read(r io.Reader, options Options) (Rules, error) {
	t, err := Open(r, options, rulesLayout)
	if errors.Is(err, ErrNoHeadings) {
		return Rules{}, fmt.Errorf("line 1: %w; start the file with entity,table,column,value,description", err)
	}
	if err != nil {
		return Rules{}, err
	}
	in := reader{entities: options.Entities, escaped: !t.isWorkbook, latest: map[[2]string]int{}, filled: map[cell]bool{}}
	if len(t.Lines) > 0 && !in.namesEntity(t.Lines[len(t.Lines)-1]) {
		t.SkipTotal()
	}
	for _, l := range t.Lines {
		if len(in.problems) > maxProblems {
			break
		}
		in.read(l)
	}
	if len(in.problems) > 0 {
		return Rules{}, errors.Join(in.problems...)
	}
	return Rules{Rules: in.rules, Skipped: t.Skipped}, nil
}

type reader struct {
	entities []string // nil if they are not known
	escaped  bool     // an apostrophe may guard a cell that looks like a formula
	number   int      // of the current line
	rules    []config.Rule
	latest   map[[2]string]int // by entity and table, the rule that a column's line belongs to
	filled   map[cell]bool
	problems []error
}

// cell is where a rule gives a column an expression: under the heading value, or deleted.
type cell struct {
	rule, heading int
	column        string
}

func (r *reader) fail(format string, args ...any) {
	r.problems = append(r.problems, fmt.Errorf("line %d: %s", r.number, fmt.Sprintf(format, args...)))
}

// namesEntity tells the rule of an entity that is called "total" or "sum" from a total.
func (r *reader) namesEntity(l Line) bool {
	name := strings.TrimSpace(l.Cell(header[entity]))
	return slices.Contains(r.entities, name) || r.entities == nil && (name == "total" || name == "sum")
}

// isKnown reports whether a rule may name an entity. Only apply can tell what a pattern matches.
func (r *reader) isKnown(name string) bool {
	if (config.Rule{Entity: name}).IsWildcard() {
		return true
	}
	if r.entities == nil {
		return config.IsName(name)
	}
	return slices.Contains(r.entities, name)
}

func (r *reader) read(from Line) {
	r.number = from.Number
	if from.Problem != nil {
		r.fail("%v", from.Problem)
		return
	}
	var l line
	for i, heading := range header {
		text := from.Cell(heading)
		if r.escaped {
			text = unescape(text)
		}
		l[i] = strings.Trim(text, " \u00a0\u3000")
	}
	l[entity] = strings.TrimSpace(l[entity])
	for _, i := range []int{value, where, each, deleted} {
		l[i] = narrowExpression(l[i])
	}
	if !isBlank(l[:]) {
		r.add(l)
	}
}

// expressionPart matches a quoted text, a name, or else one full-width character that an expression has no use for.
var expressionPart = regexp.MustCompile(`(?s)"(?:\\.|[^"])*"|'(?:\\.|[^'])*'|` + "`[^`]*`" + `|[\pL_][\pL\pN_]*|[０-９（），．]`)

// narrowExpression turns mask（phone，３，４） into mask(phone,3,4). Texts and names stay as they are.
func narrowExpression(expression string) string {
	return expressionPart.ReplaceAllStringFunc(expression, func(part string) string {
		if strings.Contains("０１２３４５６７８９（），．", part) {
			return norm.NFKC.String(part)
		}
		return part
	})
}

func (r *reader) add(l line) {
	name := [2]string{l[entity], l[table]}
	if _, known := r.latest[name]; !known || l[column] == "" {
		r.latest[name] = len(r.rules)
		r.rules = append(r.rules, config.Rule{Entity: l[entity], Table: l[table]})
	}
	rule := &r.rules[r.latest[name]]
	switch {
	case l[entity] == "":
		r.fail("the entity is missing; fill it in on every line")
	case !r.isKnown(l[entity]):
		r.fail("%.80q is no entity of the hub; correct the name, or delete the line", l[entity])
	case l[column] == "" && l[value]+l[deleted] != "":
		r.fail("the column is missing; name the target column that gets this value")
	case l[column] == "":
		r.setRuleOptions(rule, l)
	case strings.Join(l[where:deleted], "") != "":
		r.fail("where, each, key, create and delete belong to a whole rule; move them to a line without a column, above the rule's columns")
	case l[value]+l[deleted] == "":
		r.fail("the column %s has no value; give an expression, or delete the line", l[column])
	default:
		r.column(&rule.Columns, l, value)
		r.column(&rule.Deleted, l, deleted)
	}
}

var chineseBooleans = strings.NewReplacer("是", "true", "否", "false")

func (r *reader) setRuleOptions(rule *config.Rule, l line) {
	rule.Description = l[description]
	rule.Where = l[where]
	rule.Each = l[each]
	rule.Key = parseKey(l[key])
	rule.Delete = config.Deletion(l[deletion])
	var err error
	rule.Create, err = strconv.ParseBool(chineseBooleans.Replace(l[create]))
	if err != nil && l[create] != "" {
		r.fail("create is neither true nor false; write one of them")
	}
}

func (r *reader) column(columns *[]config.Column, l line, heading int) {
	expression := l[heading]
	at := cell{rule: r.latest[[2]string{l[entity], l[table]}], heading: heading, column: l[column]}
	switch {
	case expression == "":
	case r.filled[at]:
		r.fail("the column %s has a value already; keep one of the two lines", l[column])
	default:
		r.filled[at] = true
		*columns = append(*columns, config.Column{Name: l[column], Value: expression, Description: l[description]})
	}
}
