package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/workers"
)

// siteRef names one site of an installation, which the file has, or the store, or both.
type siteRef struct {
	name   string
	part   *config.File // nil if the file lacks the site
	stored *store.Site  // nil if it has not been applied
}

// title is what the output calls the site. The name of a site without a hub is a phrase already.
func (r siteRef) title() string {
	if config.IsName(r.name) {
		return "hub " + r.name
	}
	return r.name
}

// siteMode says which definitions a command works with.
type siteMode int

const (
	applied siteMode = iota // the latest revision's, so the site must have one
	drafted                 // the file's, or the latest revision's if the file lacks the site
)

func (r siteRef) open(ctx context.Context, in *site.Installation, mode siteMode) (*site.Site, error) {
	switch {
	case mode == drafted && r.part != nil:
		return in.Draft(ctx, r.part)
	case r.stored == nil:
		return nil, fmt.Errorf("store %s: %w", in.File.Store, store.ErrNotApplied)
	}
	return in.Open(ctx, r.name)
}

// listSites returns the file's sites in its order, and then those that only the store has.
func listSites(ctx context.Context, in *site.Installation) ([]siteRef, error) {
	stored, err := in.Store.Sites(ctx)
	if err != nil {
		return nil, err
	}
	var refs []siteRef
	for _, part := range in.File.Sites() {
		found, err := in.Store.FindSite(ctx, part.Definitions)
		if err != nil && !errors.Is(err, store.ErrNotApplied) {
			return nil, err
		}
		ref := siteRef{name: found.Name, part: part}
		if err == nil {
			ref.stored = &found
		}
		refs = append(refs, ref)
		stored = slices.DeleteFunc(stored, func(s store.Site) bool { return s.Name == ref.name })
	}
	for _, s := range stored {
		refs = append(refs, siteRef{name: s.Name, stored: &s})
	}
	return refs, nil
}

// selection is the sites that a command may work on: all of an installation's, or the one that --hub names.
type selection struct {
	in    *site.Installation
	sites []siteRef
}

// selectSites opens a file's installation, which the caller closes.
func (a *app) selectSites(ctx context.Context, file *config.File) (selection, error) {
	in, err := site.OpenInstallation(ctx, file, workers.Engines)
	if err != nil {
		return selection{}, err
	}
	refs, err := listSites(ctx, in)
	if err != nil {
		in.Close()
		return selection{}, err
	}
	refs, err = a.narrow(refs)
	if err != nil {
		in.Close()
		return selection{}, err
	}
	return selection{in: in, sites: refs}, nil
}

// narrow keeps the site that --hub names, or all without that flag.
func (a *app) narrow(refs []siteRef) ([]siteRef, error) {
	if a.hub == "" {
		return refs, nil
	}
	i := slices.IndexFunc(refs, func(r siteRef) bool { return r.name == a.hub })
	if i < 0 {
		return nil, usage("there is no hub %q; --hub takes one of: %s", a.hub, siteNames(refs))
	}
	return refs[i : i+1], nil
}

func siteNames(refs []siteRef) string {
	if len(refs) == 0 {
		return "(none yet)"
	}
	names := make([]string, len(refs))
	for i, r := range refs {
		names[i] = r.name
		if !config.IsName(r.name) {
			names[i] = fmt.Sprintf("%q", r.name)
		}
	}
	return strings.Join(names, ", ")
}

func errNoSite() error {
	return usage("there is no hub or subscriber yet; add one to the file, or make a task in the console")
}

// onlySite returns the one site among refs, or asks for --hub.
func onlySite(refs []siteRef) (siteRef, error) {
	switch len(refs) {
	case 0:
		return siteRef{}, errNoSite()
	case 1:
		return refs[0], nil
	}
	return siteRef{}, usage("this command works on one hub; add --hub with one of: %s", siteNames(refs))
}

// fileSites returns the sites that a file has, without asking the store.
func fileSites(file *config.File) (refs []siteRef) {
	for _, part := range file.Sites() {
		ref := siteRef{part: part}
		if part.Hub != nil {
			ref.name = part.Hub.Name
		} else {
			ref.name = "subscriber " + part.Subscribers[0].Name
		}
		refs = append(refs, ref)
	}
	return refs
}

// filePart returns the part of a file for its only hub, or for the one that --hub names.
func (a *app) filePart(file *config.File) (*config.File, error) {
	refs := slices.DeleteFunc(fileSites(file), func(r siteRef) bool { return r.part.Hub == nil })
	if len(refs) == 0 {
		return nil, usage("%s has no hub; run this with the hub's config", a.path)
	}
	refs, err := a.narrow(refs)
	if err != nil {
		return nil, err
	}
	ref, err := onlySite(refs)
	return ref.part, err
}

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
