// Package enrol turns a spreadsheet of schools into grants, tokens and ready configs, kept in one folder.
package enrol

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/sheet"
)

// School is one line of the list.
type School struct {
	Grant       string
	Description string
	Scope       wire.Scope
	Entities    []string // none for all; nil if the list has no such column, and a grant then keeps its own
}

// maxProblems is how many lines' problems are reported.
const maxProblems = 20

var (
	// Spreadsheets keep a code as text when it is written ="07" or '07, and some save it that way.
	textGuard  = regexp.MustCompile(`^(?:="(.*)"|'(.*))$`)
	entityWord = regexp.MustCompile(`[^\s\pZ,;，；、]+`)
)

// List is what a file of schools holds.
type List struct {
	Schools []School
	Skipped []string // see sheet.Table.Skipped
}

// Read returns the schools of an .xlsx or CSV file for a hub. A scope is in the column "scope", or in columns
// named like the hub's scope columns. If any line is wrong it returns no school, and names the lines.
func Read(r io.Reader, options sheet.Options, hub *config.Hub, codes Codes) (List, error) {
	if len(entitiesOf(hub)) == 0 {
		return List{}, errors.New(
			`a school's config names each entity; list those that this hub serves, for a relay under hub.follow.entities`)
	}
	layout := layoutOf(hub)
	table, err := sheet.Open(r, options, layout)
	if errors.Is(err, sheet.ErrNoHeadings) {
		example := strings.Join(layout.Required[len(layout.Required)-1], ",")
		return List{}, fmt.Errorf("%w; name the columns in the first line, as in: name,%s", err, example)
	}
	if err != nil {
		return List{}, err
	}
	table.SkipTotal()
	in := reader{hub: hub, table: table, validator: validator{Codes: codes}, lines: map[string]int{}}
	var schools []School
	var problems []error
	for _, line := range table.Lines {
		if len(problems) == maxProblems {
			problems = append(problems, errors.New("and perhaps more"))
			break
		}
		school, err := in.school(line)
		if errors.Is(err, errUnconfirmed) {
			return List{}, err
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", line.Number, err))
		}
		schools = append(schools, school)
	}
	switch {
	case len(problems) > 0:
		return List{}, errors.Join(problems...)
	case len(schools) == 0:
		return List{}, errors.New("has no line below its headings; save the sheet that lists the schools")
	}
	return List{Schools: schools, Skipped: table.Skipped}, nil
}

type reader struct {
	hub       *config.Hub
	table     *sheet.Table
	validator validator
	lines     map[string]int // each grant's line number, by its name in lower case, as file names may ignore case
}

func (l *reader) school(line sheet.Line) (s School, err error) {
	if line.Problem != nil {
		return s, line.Problem
	}
	if line.IsTotal() {
		return s, errors.New("is a total, which only the last line may be; delete it")
	}
	cell := func(heading string) string { return strings.TrimSpace(line.Cell(heading)) }
	levels, err := l.codes(cell)
	if err != nil {
		return s, err
	}
	s.Scope, err = l.validator.scope(levels)
	if err != nil {
		return s, err
	}
	s.Grant = cmp.Or(cell("grant"), strings.Join(levels, "-"))
	s.Description = cmp.Or(cell("description"), cell("name"))
	s.Description = strings.Join(strings.FieldsFunc(s.Description, unicode.IsControl), " ")
	if !config.IsName(s.Grant) || s.Grant == "hub" {
		return s, fmt.Errorf(`%q cannot name a grant; in a column "grant", give a name other than "hub" of up to 60 `+
			`bytes: letters, digits, '_', '.' and '-'`, s.Grant)
	}
	if first, taken := l.lines[strings.ToLower(s.Grant)]; taken {
		return s, fmt.Errorf(`the grant %s is on line %d too; remove one, or tell them apart in a column "grant"`, s.Grant, first)
	}
	l.lines[strings.ToLower(s.Grant)] = line.Number
	if l.table.Has("entities") {
		s.Entities = []string{}
	}
	known := entitiesOf(l.hub)
	for _, entity := range entityWord.FindAllString(cell("entities"), -1) {
		if !slices.Contains(known, entity) && l.hub.Tables == nil { // apply checks the names that patterns give
			return s, fmt.Errorf("the hub has no entity %q; use some of: %s", entity, strings.Join(known, " "))
		}
		if !slices.Contains(s.Entities, entity) {
			s.Entities = append(s.Entities, entity)
		}
	}
	if len(s.Entities) == 0 && cell("entities") != "" {
		return s, fmt.Errorf("%q names no entity; leave the cell empty for all, or use some of: %s",
			cell("entities"), strings.Join(known, " "))
	}
	return s, nil
}

// codes returns a line's scope codes. It refuses an empty level, which would widen the grant to the neighbouring schools.
func (l *reader) codes(cell func(heading string) string) (levels []string, err error) {
	for _, heading := range l.table.Required {
		levels = append(levels, textGuard.ReplaceAllString(narrow(cell(heading)), "$1$2"))
		if levels[len(levels)-1] == "" {
			return nil, fmt.Errorf(
				`the %s is empty; fill it in on every line, and write a district's scope in a column "scope"`, heading)
		}
	}
	if l.table.Required[0] != "scope" {
		return levels, nil
	}
	path := levels[0]
	levels = strings.Split(path, "/")
	for i, level := range levels {
		trimmed := strings.TrimSpace(level)
		levels[i], err = url.PathUnescape(trimmed)
		endsEmpty := level == "_" && i == len(levels)-1 // "_" stands for an empty level
		if err != nil || endsEmpty || slices.Contains([]string{"", "+", "#"}, trimmed) {
			return nil, fmt.Errorf("the scope %q has an empty level, a wildcard or a stray percent sign; write it as 5101/07/101", path)
		}
		if level == "_" {
			levels[i] = ""
		}
	}
	return levels, nil
}

// narrow replaces the full-width digits and slashes that a Chinese input method types.
func narrow(code string) string {
	return strings.Map(func(char rune) rune {
		if char >= '／' && char <= '９' {
			return char - '／' + '/'
		}
		return char
	}, code)
}

func entitiesOf(hub *config.Hub) (names []string) {
	if hub.Follow != nil {
		return hub.Follow.Entities
	}
	for _, e := range hub.Entities {
		names = append(names, e.Name)
	}
	return names
}
