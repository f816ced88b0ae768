package admin

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

var (
	commentOrString = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'[^']*'`)
	wildcard        = regexp.MustCompile(`(?i)\*\s*(,|from\b)|\.\s*\*|\btable\b`)
	parentheses     = regexp.MustCompile(`\([^()]*\)`)
	selectList      = regexp.MustCompile(`(?is)\bselect\b(?:\s+distinct\b(?:\s+on\b)?)?(.*?)(?:\bfrom\b|$)`)
	nameQuotes      = strings.NewReplacer(`"`, "", "`", "")
)

// selectsByName reports whether a query yields one of its result's columns by name, and not through a wildcard.
// A name in a condition, a comment or a function's arguments does not count. In doubt it reports false.
func selectsByName(query, column string) bool {
	query = commentOrString.ReplaceAllString(query, " ")
	if !wildcard.MatchString(query) {
		return mentions(query, column) > 0
	}
	for parentheses.MatchString(query) {
		query = parentheses.ReplaceAllString(query, " ")
	}
	list := selectList.FindStringSubmatch(query)
	if list == nil {
		return false
	}
	named := regexp.MustCompile(`(?i)(^\s*([\pL\pN_]+\.)*|\sas\s+)` + regexp.QuoteMeta(column) + `\s*$`)
	return slices.ContainsFunc(strings.Split(nameQuotes.Replace(list[1]), ","), named.MatchString)
}

// holdIfReadded handles an entity that was removed and is now added again, as when an earlier revision is restored.
// It holds the columns that the entity never published. An entity that the hub has never had holds none.
func holdIfReadded(ctx context.Context, s *site.Site, e source.Entity, publish []string) (source.Entity, error) {
	if s.Revision.Hub == nil {
		return e, nil
	}
	schemas, err := s.Store.Entities().Schemas(ctx)
	if err != nil {
		return e, err
	}
	e, err = holdNeverPublished(schemas, e, publish)
	if err != nil || !e.Evolve {
		return e, err
	}
	// The running hub would publish a column that the layout does not keep back.
	for i, c := range e.Layout.Columns {
		if c.HeldFor == "" && slices.Contains(e.Held, c.Name) {
			e.Layout.Columns[i].Private = true
			e.Layout.Columns[i].HeldFor = "the former " + e.Name + "." + c.Name
		}
	}
	return e, nil
}

func holdNeverPublished(schemas []wire.Schema, e source.Entity, publish []string) (source.Entity, error) {
	former := source.Entity{Entity: config.Entity{Name: e.Name}}
	for _, schema := range schemas {
		if schema.Entity == e.Name && !schema.Events {
			former.Schema.Columns = append(former.Schema.Columns, schema.Columns...)
		}
	}
	if len(former.Schema.Columns) == 0 {
		return e, nil
	}
	return holdNewColumns(former, e, publish)
}
