package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/internal/store"
)

// subject is a subscriber or an entity that a command names.
type subject struct{ kind, name string }

const (
	kindSubscriber = "subscriber"
	kindEntity     = "entity"
)

// subjectsOf picks the subjects from a command's arguments.
type subjectsOf func(args []string) []subject

func noSubjects([]string) []subject { return nil }

// allArgs takes every argument for a name of one kind.
func allArgs(kind string) subjectsOf {
	return func(args []string) (subjects []subject) {
		for _, name := range args {
			subjects = append(subjects, subject{kind: kind, name: name})
		}
		return subjects
	}
}

// firstArg takes the first argument, if there is one, for a name of one kind.
func firstArg(kind string) subjectsOf {
	return func(args []string) []subject { return allArgs(kind)(args[:min(len(args), 1)]) }
}

// subjects returns what the site has in the file or in its latest revision.
func (r siteRef) subjects(ctx context.Context) (map[subject]bool, error) {
	var rev store.Revision
	if r.stored != nil {
		var err error
		rev, err = r.stored.Revisions().Latest(ctx)
		if err != nil && !errors.Is(err, store.ErrNoKey) { // without the key, the outline still has the names
			return nil, err
		}
	}
	has := map[subject]bool{}
	subscribers := slices.Concat(rev.Subscribers, rev.Promoted)
	for _, e := range rev.Entities {
		has[subject{kind: kindEntity, name: e.Name}] = true
	}
	if r.part != nil {
		subscribers = append(subscribers, r.part.Subscribers...)
	}
	if r.part != nil && r.part.Hub != nil {
		for _, e := range r.part.Hub.Entities {
			has[subject{kind: kindEntity, name: e.Name}] = true
		}
	}
	for _, def := range subscribers {
		has[subject{kind: kindSubscriber, name: def.Name}] = true
		if def.Feed == "" {
			continue
		}
		for _, rule := range def.Rules {
			has[subject{kind: kindEntity, name: rule.Entity}] = true
		}
	}
	return has, nil
}

// locate returns the sites that the subjects belong to, and by site the subjects' names. Without subjects it returns all sites.
// A sole site gets every subject, so that the command itself reports a wrong name.
func locate(ctx context.Context, refs []siteRef, subjects []subject) (found []siteRef, names map[string][]string, err error) {
	if len(refs) == 0 {
		return nil, nil, errNoSite()
	}
	if len(subjects) == 0 {
		return refs, nil, nil
	}
	owners := map[subject][]siteRef{}
	for _, r := range refs {
		has, err := r.subjects(ctx)
		if err != nil {
			return nil, nil, err
		}
		for _, s := range subjects {
			has[s] = has[s] || len(refs) == 1
		}
		for s, there := range has {
			if there {
				owners[s] = append(owners[s], r)
			}
		}
	}
	names = map[string][]string{}
	for _, s := range subjects {
		switch len(owners[s]) {
		case 0:
			return nil, nil, usage("none of the hubs (%s) has the %s %q; check the name", siteNames(refs), s.kind, s.name)
		case 1:
			owner := owners[s][0].name
			names[owner] = append(names[owner], s.name)
		default:
			return nil, nil, usage("several hubs have the %s %q; add --hub with one of: %s", s.kind, s.name, siteNames(owners[s]))
		}
	}
	return slices.DeleteFunc(slices.Clone(refs), func(r siteRef) bool { return names[r.name] == nil }), names, nil
}
