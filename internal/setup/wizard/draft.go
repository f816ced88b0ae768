// Package wizard prepares the definitions of a sync task step by step: its connections, its tables and their rules.
// It only reads the databases. Package admin plans and applies the result.
package wizard

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// keepChanges is how long a new task's source keeps a change that has been published.
const keepChanges = config.Duration(30 * 24 * time.Hour)

// What can be wrong with a name.
var (
	ErrName  = errors.New("not a valid name")
	ErrTaken = errors.New("the name is taken")
)

// Draft is a task's definitions while they are edited. Its methods change it in memory, and Save stores it.
type Draft struct {
	store.Draft
	Applied store.Revision // the task's latest; its number is 0 for a new task

	// Overtaken names what the draft had changed and a later revision changed too. The revision's version stands.
	Overtaken []string

	in *site.Installation
}

// New stores the empty draft of a new task.
func New(ctx context.Context, in *site.Installation, name, author string) error {
	if !config.IsName(name) {
		return ErrName
	}
	if err := checkUnused(ctx, in, name); err != nil {
		return err
	}
	hub := &config.Hub{Name: name, Archive: config.Archive{KeepChanges: keepChanges}}
	err := in.Store.Drafts().Save(ctx, &store.Draft{Definitions: config.Definitions{Hub: hub}}, author)
	if errors.Is(err, store.ErrDraftChanged) {
		return ErrTaken
	}
	return err
}

// checkUnused fails with ErrTaken if the file or any installation in the store has a site of this name.
func checkUnused(ctx context.Context, in *site.Installation, name string) error {
	sites, err := in.Store.Store.Sites(ctx)
	if err != nil {
		return err
	}
	inFile := slices.ContainsFunc(in.File.Sites(), func(part *config.File) bool { return part.Hub != nil && part.Hub.Name == name })
	if inFile || slices.ContainsFunc(sites, func(s store.Site) bool { return s.Name == name }) {
		return ErrTaken
	}
	return nil
}

// Open returns a task's draft, brought up to its latest revision. An applied task without one gets a draft that changes nothing.
// It fails with wire.ErrNotFound if there is neither, or if the task has no source database. It fails with ErrTaken if the
// draft was begun for another task than the one that has its name now.
func Open(ctx context.Context, in *site.Installation, name string) (*Draft, error) {
	sites, err := in.Store.Sites(ctx)
	if err != nil {
		return nil, err
	}
	d := &Draft{in: in}
	d.Draft, err = in.Store.Drafts().Get(ctx, name)
	if err != nil && !errors.Is(err, wire.ErrNotFound) {
		return nil, err
	}
	if i := slices.IndexFunc(sites, func(s store.Site) bool { return s.Name == name }); i >= 0 {
		return d, d.rebase(ctx, sites[i])
	}
	if d.Version == 0 {
		return nil, wire.ErrNotFound
	}
	d.Site = "" // if its task was uninstalled, the draft makes it anew
	d.Base = 0
	return d, checkUnused(ctx, in, name)
}

// rebase takes over what has been applied since the draft began, so that applying the draft undoes none of it.
func (d *Draft) rebase(ctx context.Context, s store.Site) (err error) {
	d.Applied, err = s.Revisions().Latest(ctx)
	switch {
	case err != nil:
		return err
	case d.Applied.Hub == nil || d.Applied.Hub.Follow != nil:
		return wire.ErrNotFound
	case d.Version == 0:
		d.Site = s.UID
		d.Definitions = cloned(d.Applied.Definitions)
	case d.Site != s.UID:
		return ErrTaken
	case d.Base != d.Applied.Number:
		base, err := s.Revisions().Definitions(ctx, int64(d.Base))
		if err != nil {
			return err
		}
		d.Definitions, d.Overtaken = merge(base, d.Definitions, d.Applied.Definitions)
	}
	d.Base = d.Applied.Number
	return nil
}

// cloned returns a copy whose lists of entities, subscribers and rules can be edited in place.
func cloned(defs config.Definitions) config.Definitions {
	defs.Hub = new(*defs.Hub)
	defs.Hub.Entities = slices.Clone(defs.Hub.Entities)
	defs.Subscribers = slices.Clone(defs.Subscribers)
	for i, s := range defs.Subscribers {
		defs.Subscribers[i].Rules = slices.Clone(s.Rules)
	}
	return defs
}

// IsNew reports whether the task has never been applied.
func (d *Draft) IsNew() bool { return d.Applied.Number == 0 }

// Changed reports whether the draft differs from what is applied.
func (d *Draft) Changed() bool {
	return d.IsNew() || d.Hub.Source != d.Applied.Hub.Source || len(d.Differing(d.Applied.Definitions)) > 0
}

// Save stores the draft. It fails with store.ErrDraftChanged if someone else has saved it since Open.
func (d *Draft) Save(ctx context.Context, author string) error {
	return d.in.Store.Drafts().Save(ctx, &d.Draft, author)
}

// File returns the draft as a validated file, for a plan.
func (d *Draft) File() (*config.File, error) {
	if d.IsNew() {
		return d.in.File.NewSite(d.Definitions)
	}
	return d.in.File.Restored(config.Definitions{Hub: d.Hub}, d.Definitions) // the hub keeps its topics, even without a prefix
}

// OpenSite returns the task with the draft's source and its applied revision, if any. The caller closes it.
func (d *Draft) OpenSite(ctx context.Context) (*site.Site, error) {
	return d.in.Draft(ctx, d.in.File.With(d.Definitions))
}

// Subscriber returns the draft's subscriber with a name, for editing in place, or nil.
func (d *Draft) Subscriber(name string) *config.Subscriber {
	i := slices.IndexFunc(d.Subscribers, func(s config.Subscriber) bool { return s.Name == name })
	if i < 0 {
		return nil
	}
	return &d.Subscribers[i]
}

// Entities returns the draft's entities, and then those that the hub's patterns have found.
func (d *Draft) Entities() []config.Entity {
	entities := slices.Clone(d.Hub.Entities)
	for _, e := range d.Applied.Entities {
		hasName := func(def config.Entity) bool { return def.Name == e.Name }
		if !slices.ContainsFunc(d.Applied.Hub.Entities, hasName) && !slices.ContainsFunc(d.Hub.Entities, hasName) {
			entities = append(entities, e.Entity)
		}
	}
	return entities
}

// Clone returns a copy that can be edited apart from d.
func (d *Draft) Clone() *Draft {
	clone := *d
	clone.Definitions = cloned(d.Definitions)
	return &clone
}
