package wizard

import (
	"slices"

	"github.com/tidings/tidings/internal/config"
)

// Changes is what a draft does to its task, by the names of tables and targets.
type Changes struct {
	Source      bool // an applied task gets another address or password for its source
	OtherSource bool // and that address names another database

	AddedTables, RemovedTables            []string
	AddedTargets, RemovedTargets, Targets []string // Targets get another address or password
	Mappings                              []string // the targets that stay, and get other rules
}

// Changes compares the draft with what is applied.
func (d *Draft) Changes() (c Changes) {
	var applied []config.Entity
	if !d.IsNew() {
		applied = d.Applied.Hub.Entities
		c.Source = d.Hub.Source != d.Applied.Hub.Source
		was, is := ConnectionOf(d.Applied.Hub.Source), ConnectionOf(d.Hub.Source)
		c.OtherSource = was.Host != is.Host || was.Port != is.Port || was.Database != is.Database
	}
	c.AddedTables = tablesOnlyIn(d.Hub.Entities, applied)
	c.RemovedTables = tablesOnlyIn(applied, d.Hub.Entities)
	for _, s := range d.Subscribers {
		if !slices.ContainsFunc(d.Applied.Subscribers, func(old config.Subscriber) bool { return old.Name == s.Name }) {
			c.AddedTargets = append(c.AddedTargets, s.Name)
		}
	}
	for _, old := range d.Applied.Subscribers {
		s := d.Subscriber(old.Name)
		if s == nil {
			c.RemovedTargets = append(c.RemovedTargets, old.Name)
			continue
		}
		if s.Target != old.Target {
			c.Targets = append(c.Targets, s.Name)
		}
		if !config.Same(s.Rules, old.Rules) {
			c.Mappings = append(c.Mappings, s.Name)
		}
	}
	return c
}

func tablesOnlyIn(entities, others []config.Entity) (tables []string) {
	for _, e := range entities {
		if !slices.ContainsFunc(others, func(other config.Entity) bool { return other.Name == e.Name }) {
			tables = append(tables, e.Table)
		}
	}
	return tables
}
