package source

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

// Holding returns the entity with these new columns held: left out, as if its definition excluded them.
func (e Entity) Holding(columns []string) Entity {
	if len(columns) == 0 {
		return e
	}
	var published, hidden []wire.Column
	for _, c := range e.Selected {
		switch {
		case e.Schema.Index(c.Name) >= 0 && !slices.Contains(columns, c.Name):
			published = append(published, c)
		case slices.Contains(e.Scope, c.Name) || c.Name == e.RVersion:
			hidden = append(hidden, c)
		}
	}
	e.Schema.Columns = published
	e.Schema = e.Schema.Identified()
	e.Selected = slices.Concat(published, hidden)
	e.Held = slices.Concat(e.Held, columns)
	return e
}

// HeldColumn returns the message that a column is held, with the two ways to resolve it.
func HeldColumn(entity, column string) string {
	return fmt.Sprintf(`column %q is new, so it is held; add it to "exclude", or %s`, column, HowToPublish(entity, column))
}

var shellWord = regexp.MustCompile(`^[\pL\pN_.-]+$`)

// HowToPublish gives the command that publishes a held column, quoted for a shell.
func HowToPublish(entity, column string) string {
	name := entity + "." + column
	if !shellWord.MatchString(name) {
		name = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	return "publish it with: tidings apply --publish " + name
}
