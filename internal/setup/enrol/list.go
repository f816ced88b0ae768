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
	entityWord = regexp.MustCompile(`[^\s,;，、]+`)
)

// Read returns the schools of a CSV file for a hub. A scope is in the column "scope", or in columns
// named like the hub's scope columns. If any line is wrong it returns no school, and names the lines.
func Read(r io.Reader, hub *config.Hub, codes Codes) ([]School, error) {
	if len(entitiesOf(hub)) == 0 {
		return nil, errors.New(
			`a school's config names each entity; list those that this hub serves, for a relay under hub.follow.entities`)
	}
	l := list{hub: hub, validator: validator{Codes: codes}, lines: map[string]int{}}
	in, headings, err := sheet.Open(r, l.findLevels)
	if errors.Is(err, sheet.ErrNoHeadings) {
		return nil, fmt.Errorf("%w; name the columns in the first line, as in: name,%s", err, strings.Join(l.layouts()[0], ","))
	}
	if err != nil {
		return nil, err
	}
	known := append([]string{"grant", "name", "description", "entities"}, l.levels...)
	for i, heading := range headings {
		if slices.Index(headings, heading) < i && slices.Contains(known, heading) {
			return nil, fmt.Errorf("the heading %q appears twice; keep one of the two", heading)
		}
	}
	var schools []School
	var problems []error
	for len(problems) < maxProblems {
		cells, err := in.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, errors.Join(append(problems,
				fmt.Errorf("%w; put a cell that holds quotes in quotes, and double those inside", err))...)
		}
		if strings.TrimSpace(strings.Join(cells, "")) == "" {
			continue
		}
		line, _ := in.FieldPos(0)
		school, err := l.school(line, headings, cells)
		if errors.Is(err, errUnconfirmed) {
			return nil, err
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", line, err))
		}
		schools = append(schools, school)
	}
	switch {
	case len(problems) == maxProblems:
		return nil, errors.Join(append(problems, errors.New("and perhaps more"))...)
	case len(problems) > 0:
		return nil, errors.Join(problems...)
	case len(schools) == 0:
		return nil, errors.New("has no line below its headings; save the sheet that lists the schools")
	}
	return schools, nil
}

type list struct {
	hub       *config.Hub
	validator validator
	levels    []string       // the headings that hold the scope
	lines     map[string]int // each grant's line number, by its name in lower case, as file names may ignore case
}

// layouts returns the sets of headings that can hold a scope, the deepest first. A set that is only
// the start of another is left out: a misspelt "school" must not turn every school into its district.
func (l *list) layouts() (layouts [][]string) {
	var all [][]string
	for _, e := range l.hub.Entities {
		if len(e.Scope) > 0 {
			all = append(all, strings.Split(strings.ToLower(strings.Join(e.Scope, "\x00")), "\x00"))
		}
	}
	deepest := 0
	for _, levels := range all {
		deepest = max(deepest, len(levels))
	}
	return append(slices.DeleteFunc(all, func(levels []string) bool { return len(levels) < deepest }), []string{"scope"})
}

// findLevels reports whether the headings can hold a scope, and keeps those that do in l.levels.
func (l *list) findLevels(headings []string) bool {
	for _, levels := range slices.Backward(l.layouts()) {
		if !slices.ContainsFunc(levels, func(level string) bool { return !slices.Contains(headings, level) }) {
			l.levels = levels
			return true
		}
	}
	return false
}

func (l *list) school(line int, headings, cells []string) (s School, err error) {
	if len(cells) > len(headings) && strings.TrimSpace(strings.Join(cells[len(headings):], "")) != "" {
		return s, errors.New("has more cells than headings; put a cell that holds a separator in quotes")
	}
	cell := func(heading string) string {
		if i := slices.Index(headings, heading); i >= 0 && i < len(cells) {
			return strings.TrimSpace(cells[i])
		}
		return ""
	}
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
	l.lines[strings.ToLower(s.Grant)] = line
	if slices.Contains(headings, "entities") {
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
	return s, nil
}

// codes returns a line's scope codes. It refuses an empty level, which would widen the grant to the neighbouring schools.
func (l *list) codes(cell func(heading string) string) (levels []string, err error) {
	for _, heading := range l.levels {
		levels = append(levels, textGuard.ReplaceAllString(cell(heading), "$1$2"))
		if levels[len(levels)-1] == "" {
			return nil, fmt.Errorf(
				`the %s is empty; fill it in on every line and merge no cells, and write a district's scope in a column "scope"`, heading)
		}
	}
	if l.levels[0] != "scope" {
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

func entitiesOf(hub *config.Hub) (names []string) {
	if hub.Follow != nil {
		return hub.Follow.Entities
	}
	for _, e := range hub.Entities {
		names = append(names, e.Name)
	}
	return names
}
