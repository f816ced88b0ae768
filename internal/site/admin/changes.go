package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// changes says in words how one revision differs from another, and nothing if it does not.
func changes(before, after store.Revision) []string {
	was := *cmp.Or(before.Hub, new(config.Hub))
	is := *cmp.Or(after.Hub, new(config.Hub))
	var lines []string
	lines = appendChanges(lines, "entity", withoutIdleLayouts(before.Entities), withoutIdleLayouts(after.Entities),
		func(e source.Entity) string { return e.Name })
	lines = append(lines, columnChanges(before.Entities, after.Entities)...)
	lines = appendChanges(lines, "grant", was.Grants, is.Grants, func(g config.Grant) string { return g.Name })
	lines = appendChanges(lines, "subscriber", before.Subscribers, after.Subscribers, func(s config.Subscriber) string { return s.Name })
	if before.Locked {
		note := fmt.Sprintf("add this machine's key; it cannot read revision %d, so what may have changed is listed too", before.Number)
		return append([]string{note}, lines...)
	}
	if switchesCapture(before, after) {
		lines = append([]string{fmt.Sprintf("change capture from %s to %s", was.Capture.OrDefault(), is.Capture.OrDefault())}, lines...)
		was.Capture = is.Capture
	}
	if before.Hub != nil && after.Hub != nil && was.TopicPrefix != is.TopicPrefix {
		lines = append([]string{fmt.Sprintf("change the topic prefix from %q to %q, which the broker's rules and plain MQTT clients "+
			"must follow; to keep the topics, set topic_prefix: %[1]q", was.TopicPrefix, is.TopicPrefix)}, lines...)
		was.TopicPrefix = is.TopicPrefix
	}
	// Entities and grants are listed above, so compare only the hub's own settings.
	was.Entities, was.Grants = nil, nil
	is.Entities, is.Grants = nil, nil
	switch {
	case before.Hub == nil && after.Hub != nil:
		return append([]string{"add hub " + is.Name}, lines...)
	case !config.Same(was, is):
		return append([]string{"change hub " + is.Name}, lines...)
	}
	return lines
}

// withoutIdleLayouts leaves out the layouts of the entities that do not evolve, where a column that is held calls for no revision.
func withoutIdleLayouts(entities []source.Entity) []source.Entity {
	entities = slices.Clone(entities)
	for i, e := range entities {
		if !e.Evolve {
			entities[i].Layout = source.Layout{}
		}
	}
	return entities
}

// columnChanges says what happens to the columns of the entities that stay, and which are held in new ones.
func columnChanges(before, after []source.Entity) (lines []string) {
	applied := index(before, func(e source.Entity) string { return e.Name })
	for _, e := range after {
		old, existed := applied[e.Name]
		if !existed {
			lines = append(lines, unpublishedChanges(old, e)...)
			continue
		}
		for _, d := range wire.Differences(old.Schema, e.Schema) {
			lines = append(lines, describeDifference(e.Name, d)...)
		}
		if e.Evolve {
			lines = append(lines, unpublishedChanges(old, e)...)
		}
	}
	return lines
}

func describeDifference(entity string, d wire.Difference) (lines []string) {
	switch {
	case d.Before.Name == "":
		return []string{"publish column " + entity + "." + d.After.Name}
	case d.After.Name == "":
		return []string{"stop publishing column " + entity + "." + d.Before.Name}
	}
	column := entity + "." + d.After.Name
	if d.Before.Name != d.After.Name {
		lines = append(lines, "rename column "+entity+"."+d.Before.Name+" to "+d.After.Name)
	}
	if d.Before.Type != d.After.Type {
		lines = append(lines, "change column "+column+" from "+d.Before.Type+" to "+d.After.Type)
	}
	if d.Before.Nullable != d.After.Nullable {
		lines = append(lines, fmt.Sprintf("change column %s to nullable: %t", column, d.After.Nullable))
	}
	return lines
}

// unpublishedChanges says which columns outside an entity's shape are renamed, or begin to be held.
func unpublishedChanges(old, e source.Entity) (lines []string) {
	earlier := index(old.Layout.Columns, source.LayoutColumn.Identity)
	for _, c := range e.Layout.Columns {
		was, existed := earlier[c.Identity()]
		switch {
		case c.HeldFor != "" && was.HeldFor == "":
			lines = append(lines, fmt.Sprintf("hold column %s.%s, which may have the values of %s", e.Name, c.Name, c.HeldFor))
		case existed && was.Name != c.Name && e.Schema.Index(c.Name) < 0:
			lines = append(lines, fmt.Sprintf("rename column %s.%s to %s, which is not published", e.Name, was.Name, c.Name))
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
		} else if !config.Same(old, item) {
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
