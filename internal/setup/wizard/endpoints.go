package wizard

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// ErrSameDatabase says that a target would be the task's source.
var ErrSameDatabase = errors.New("the target is the source")

// Probe is what a working connection has told.
type Probe struct {
	Tables  int
	Lacking []string // the privileges that apply will need, each with the statement that grants it
	Refusal string   // why the database cannot serve the task, with the remedy
}

// ProbeSource connects to the draft's source, and changes nothing there.
func (d *Draft) ProbeSource(ctx context.Context) (Probe, error) {
	src, err := d.openCatalog(d.Hub.Source)
	if err != nil {
		return Probe{}, err
	}
	defer src.Close()
	tables, err := src.Tables(ctx)
	if err != nil {
		return Probe{}, err
	}
	p := Probe{Tables: len(tables)}
	if _, err := src.Plan(ctx, nil); err != nil { // it refuses an old server, and a database that another hub captures
		p.Refusal = err.Error()
		return p, ctx.Err()
	}
	privileged, ok := src.(source.Privileged)
	if !ok || !d.IsNew() {
		return p, nil
	}
	p.Lacking, err = privileged.Lacking(ctx, nil)
	return p, err
}

// ProbeTarget connects to a SQL database that is to be a target, and changes nothing there.
func (d *Draft) ProbeTarget(ctx context.Context, address config.URL) (Probe, error) {
	catalog, err := d.openCatalog(address)
	if err != nil {
		return Probe{}, err
	}
	defer catalog.Close()
	tables, err := catalog.Tables(ctx)
	return Probe{Tables: len(tables)}, err
}

func (d *Draft) openCatalog(address config.URL) (source.Source, error) {
	return d.in.Engines().Source(source.Options{URL: address, Hub: d.Hub.Name, Capture: d.Hub.Capture})
}

// SetSource changes the source's address. The tables stay chosen.
func (d *Draft) SetSource(address config.URL) error {
	isTarget := slices.ContainsFunc(d.Subscribers, func(s config.Subscriber) bool { return s.Target.SameDatabase(address) })
	if isTarget && !address.SameDatabase(d.Hub.Source) {
		return ErrSameDatabase
	}
	d.Hub.Source = address
	return nil
}

// FreeTargetName proposes a name for another target. It has the task's name in it, because a target's ledger tells its
// subscribers apart by their names alone, whatever their tasks.
func (d *Draft) FreeTargetName() string {
	name := d.Hub.Name + "-copy"
	for n := 2; d.Subscriber(name) != nil || d.Applied.IsPromoted(name); n++ {
		name = d.Hub.Name + "-copy" + strconv.Itoa(n)
	}
	if !config.IsName(name) {
		return ""
	}
	return name
}

// AddTarget adds a subscriber without rules. MapAll gives it some.
func (d *Draft) AddTarget(name string, address config.URL) error {
	switch {
	case !config.IsName(name):
		return ErrName
	case name == "hub" || d.Subscriber(name) != nil || d.Applied.IsPromoted(name):
		return ErrTaken
	case address.SameDatabase(d.Hub.Source):
		return ErrSameDatabase
	}
	d.Subscribers = append(d.Subscribers, config.Subscriber{Name: name, Target: address})
	return nil
}

// SetTarget changes a subscriber's target. Its rules stay.
func (d *Draft) SetTarget(s *config.Subscriber, address config.URL) error {
	if address.SameDatabase(d.Hub.Source) && !address.SameDatabase(s.Target) {
		return ErrSameDatabase
	}
	s.Target = address
	return nil
}

// RemoveTarget removes a subscriber.
func (d *Draft) RemoveTarget(name string) {
	d.Subscribers = slices.DeleteFunc(d.Subscribers, func(s config.Subscriber) bool { return s.Name == name })
}
