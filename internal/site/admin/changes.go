package admin

import (
	"cmp"
	"fmt"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// changes says in words how one revision differs from another, and nothing if it does not.
func changes(before, after store.Revision) []string {
	was := *cmp.Or(before.Hub, new(config.Hub))
	is := *cmp.Or(after.Hub, new(config.Hub))
	var lines []string
	lines = appendChanges(lines, "entity", before.Entities, after.Entities, func(e source.Entity) string { return e.Name })
	lines = append(lines, columnChanges(before.Entities, after.Entities)...)
	lines = appendChanges(lines, "grant", was.Grants, is.Grants, func(g config.Grant) string { return g.Name })
	lines = appendChanges(lines, "subscriber", before.Subscribers, after.Subscribers, func(s config.Subscriber) string { return s.Name })
	if before.Locked {
		note := fmt.Sprintf("add this machine's key; it cannot read revision %d, so what may have changed is listed too", before.Number)
		return append([]string{note}, lines...)
	}
	// Entities and grants are listed above, so compare only the hub's own settings.
	was.Entities, was.Grants = nil, nil
	is.Entities, is.Grants = nil, nil
	switch {
	case before.Hub == nil && after.Hub != nil:
		return append([]string{"add hub " + is.Name}, lines...)
	case !same(was, is):
		return append([]string{"change hub " + is.Name}, lines...)
	}
	return lines
}

// columnChanges says which columns the entities that stay begin or cease to publish.
func columnChanges(before, after []source.Entity) (lines []string) {
	applied := index(before, func(e source.Entity) string { return e.Name })
	for _, e := range after {
		old, existed := applied[e.Name]
		if !existed {
			continue
		}
		for _, c := range e.Schema.Columns {
			if old.Schema.Index(c.Name) < 0 {
				lines = append(lines, "publish column "+e.Name+"."+c.Name)
			}
		}
		for _, c := range old.Schema.Columns {
			if e.Schema.Index(c.Name) < 0 {
				lines = append(lines, "stop publishing column "+e.Name+"."+c.Name)
			}
		}
	}
	return lines
}

// appendChanges adds a line for each item that was added, changed or removed. Items are matched by name.
func appendChanges[T any](lines []string, kind string, before, after []T, name func(T) string) []string {
	was, is := index(before, name), index(after, name)
	for _, item := range after {
		if old, existed := was[name(item)]; !existed {
			lines = append(lines, "add "+kind+" "+name(item))
		} else if !same(old, item) {
			lines = append(lines, "change "+kind+" "+name(item))
		}
	}
	for _, item := range before {
		if _, stays := is[name(item)]; !stays {
			lines = append(lines, "remove "+kind+" "+name(item))
		}
	}
	return lines
}
