package site

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

// Installation opens the sites of a file, and those that its console has added. They share its connections to the store.
// It is safe for concurrent use.
type Installation struct {
	File  *config.File
	Store store.Installation

	engines Engines
}

// OpenInstallation finds a file's installation. The store may be of any format, or not made yet.
func OpenInstallation(ctx context.Context, file *config.File, engines Engines) (*Installation, error) {
	st, err := newStore(file.Settings)
	if err != nil {
		return nil, err
	}
	found, err := st.FindInstallation(ctx, file)
	if err != nil {
		st.Close()
		return nil, err
	}
	return &Installation{File: file, Store: found, engines: engines}, nil
}

func newStore(settings config.Settings) (*store.Store, error) {
	st, err := store.New(settings.Store)
	if err != nil {
		return nil, err
	}
	st.KeyFile = settings.KeyFile
	return st, nil
}

// Close ends the connections to the store. Callers close the sites first.
func (in *Installation) Close() { in.Store.Close() }

// applied returns each applied site's part of the file, by the site's name. It is nil for a site that the file lacks.
func (in *Installation) applied(ctx context.Context) (map[string]*config.File, error) {
	sites, err := in.Store.Sites(ctx)
	if err != nil {
		return nil, err
	}
	parts := map[string]*config.File{}
	for _, s := range sites {
		parts[s.Name] = nil
	}
	for _, part := range in.File.Sites() {
		if part.Hub != nil && slices.ContainsFunc(sites, func(s store.Site) bool { return s.Name == part.Hub.Name }) {
			parts[part.Hub.Name] = part
			continue
		}
		found, err := in.Store.FindSite(ctx, part.Definitions) // it has no hub, or has not joined yet
		if errors.Is(err, store.ErrNotApplied) {
			continue
		}
		if err != nil {
			return nil, err
		}
		parts[found.Name] = part
	}
	return parts, nil
}

// Names returns the names of the applied sites, in order.
func (in *Installation) Names(ctx context.Context) ([]string, error) {
	parts, err := in.applied(ctx)
	return slices.Sorted(maps.Keys(parts)), err
}

// Open returns an applied site, which the caller closes, or wire.ErrNotFound. If the file lacks the site, the site's File has
// its latest definitions.
func (in *Installation) Open(ctx context.Context, name string) (*Site, error) {
	parts, err := in.applied(ctx)
	if err != nil {
		return nil, err
	}
	part, found := parts[name]
	if !found {
		return nil, fmt.Errorf("site %q: %w", name, wire.ErrNotFound)
	}
	if part == nil {
		latest, err := store.Site{Store: in.Store.Store, Name: name}.Revisions().Latest(ctx)
		if err != nil {
			return nil, err
		}
		part = in.File.With(latest.Definitions)
	}
	return in.New(part).open(ctx)
}

// Draft is the package's Draft for one of the file's sites, or for a new one.
func (in *Installation) Draft(ctx context.Context, part *config.File) (*Site, error) {
	return in.New(part).draft(ctx)
}

// OtherHubsOfFile returns the sites of the other hubs in the file that defines this site, if one does.
func (s *Site) OtherHubsOfFile() []*config.File {
	if s.installation == nil {
		return nil
	}
	all := s.installation.File.Sites()
	isThis := func(part *config.File) bool { return part.Hub != nil && part.Hub.Name == s.Store.Name }
	if !slices.ContainsFunc(all, isThis) {
		return nil
	}
	return slices.DeleteFunc(all, func(part *config.File) bool { return part.Hub == nil || isThis(part) })
}

// New is the package's New for a site of the installation.
func (in *Installation) New(part *config.File) *Site {
	s := New(part, in.engines)
	s.installation = in
	return s
}

// Engines returns what opens the installation's sources and targets.
func (in *Installation) Engines() Engines { return in.engines }
