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
