package rule

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/config"
)

// Problem is one thing that is wrong with a rule.
type Problem struct {
	Setting string // where in the rule, such as "where" or "columns.full_name"; empty for the whole rule
	Err     error
}

func (p *Problem) Error() string { return p.Err.Error() }

func (p *Problem) Unwrap() error { return p.Err }

// Locate returns each problem in an error of the rule at a path of a file, with the line of its own setting.
func Locate(file *config.File, path string, err error) (problems []string) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			problems = append(problems, Locate(file, path, one)...)
		}
		return problems
	}
	if p, ok := errors.AsType[*Problem](err); ok && p.Setting != "" {
		path += "." + p.Setting
	}
	return []string{file.Locate(path, err.Error())}
}

func (c *compiler) fail(setting, format string, args ...any) {
	err := fmt.Errorf("rule for %s into %s: %w", c.def.Entity, TableName(c.def), fmt.Errorf(format, args...))
	c.problems = append(c.problems, &Problem{Setting: setting, Err: err})
}

// The labels of a rule's two lists of columns, in errors.
const (
	liveLabel    = "column"
	deletedLabel = "deleted column"
)

// settingOf returns where the rule gives a column, which it may call by a longer name than the table does. It is empty
// for a column that is only copied.
func (c *compiler) settingOf(label, name string) string {
	key, columns := "columns", c.written.Columns
	if label == deletedLabel {
		key, columns = "deleted", c.written.Deleted
	}
	i := slices.IndexFunc(columns, func(column config.Column) bool { return c.storedName(column.Name) == name })
	if i < 0 {
		return ""
	}
	return key + "." + columns[i].Name
}

// failColumn reports a problem with a column of the list that label names.
func (c *compiler) failColumn(label, name, format string, args ...any) {
	c.fail(c.settingOf(label, name), "%s %s: %s", label, name, fmt.Sprintf(format, args...))
}
