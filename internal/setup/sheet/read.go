package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/config"
)

// Read returns a sheet's rules in the order of their first lines. Its error joins the problems of
// all lines. Headings that it does not know are the user's own, and are skipped.
func Read(r io.Reader) ([]config.Rule, error) {
	in, headings, err := Open(r, func(headings []string) bool {
		return slices.Contains(headings, header[entity]) && slices.Contains(headings, header[column]) &&
			slices.Contains(headings, header[value])
	})
	if errors.Is(err, ErrNoHeadings) {
		return nil, fmt.Errorf("line 1: %w; start the file with entity,table,column,value,description", err)
	}
	if err != nil {
		return nil, err
	}
	return (&reader{in: in, headings: headings, latest: map[[2]string]int{}, filled: map[cell]bool{}}).read()
}

type reader struct {
	in       *csv.Reader
	headings []string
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
	number, _ := r.in.FieldPos(0)
	r.problems = append(r.problems, fmt.Errorf("line %d: %s", number, fmt.Sprintf(format, args...)))
}

func (r *reader) read() ([]config.Rule, error) {
	for i, heading := range r.headings {
		if slices.Contains(header[:], heading) && slices.Index(r.headings, heading) < i {
			r.fail("the heading %q appears twice; keep one of the two", heading)
		}
	}
	for len(r.problems) <= maxProblems {
		cells, err := r.in.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			r.problems = append(r.problems,
				fmt.Errorf(`%w; put a cell that holds quotes in quotes, and double those inside: """text"""`, err))
			break
		}
		if l := r.parseLine(cells); l != (line{}) {
			r.add(l)
		}
	}
	if len(r.problems) > 0 {
		return nil, errors.Join(r.problems...)
	}
	return r.rules, nil
}

// parseLine puts the cells under their headings. It returns the zero line for a blank one.
func (r *reader) parseLine(cells []string) (l line) {
	for n, text := range cells {
		if n >= len(r.headings) {
			if strings.TrimSpace(text) != "" {
				r.fail("has more cells than headings; put a cell that holds %q in quotes", r.in.Comma)
				return line{}
			}
		} else if i := slices.Index(header[:], r.headings[n]); i >= 0 {
			l[i] = strings.Trim(unescape(text), " \u00a0\u3000")
		}
	}
	l[entity] = strings.TrimSpace(l[entity])
	if strings.TrimSpace(strings.Join(l[:], "")) == "" {
		return line{}
	}
	return l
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
		r.fail("the entity is missing; fill it in on every line, and merge no cells")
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

func (r *reader) setRuleOptions(rule *config.Rule, l line) {
	rule.Description = l[description]
	rule.Where = l[where]
	rule.Each = l[each]
	rule.Key = parseKey(l[key])
	rule.Delete = config.Deletion(l[deletion])
	var err error
	rule.Create, err = strconv.ParseBool(l[create])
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
