package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/source"
)

var _ source.Maintainer = (*Source)(nil)

// Maintain implements source.Maintainer. It frees the tables whose updates the publication would fail, and publishes new partitions.
func (s *Source) Maintain(ctx context.Context, entities []source.Entity) error {
	if !s.readsLog() {
		return nil
	}
	c, err := s.logCatalog(ctx, entities)
	if err != nil || !c.HasPublication {
		return s.wrapError(err)
	}
	steps := c.rescueSteps()
	c.tables = slices.DeleteFunc(c.tables, func(t logTable) bool { return t.IsRoot || t.Membership != 0 })
	parts, err := c.publishSteps(entities, func(source.Entity, error) error { return nil }) // the stamp has the fault
	failures := []error{err}
	for _, st := range append(steps, parts...) {
		failures = append(failures, s.runSteps(ctx, []step{st}, 0))
	}
	return s.wrapError(errors.Join(failures...))
}

// rescueSteps makes the tables writable again that have been given a replica identity, or a column, that a publication forbids.
func (c logCatalog) rescueSteps() (steps []step) {
	for _, t := range c.tables {
		if t.Membership == 0 || t.writable() {
			continue
		}
		if t.Identity == identityFull && len(t.PrimaryKey) > 0 {
			steps = append(steps, step{table: t.Name, statements: []string{t.setIdentity("DEFAULT")}})
			continue
		}
		steps = append(steps, c.releaseStep(t))
	}
	return steps
}

// stampLog adds the facts of the publication to the stamp of an entity. A table's place in it stands for a trigger.
func (c logCatalog) stampLog(stamp *source.Stamp, e source.Entity) {
	if !c.HasPublication {
		stamp.Missing = append(stamp.Missing, "publication")
	} else {
		stamp.Triggers = append(stamp.Triggers, "publication")
		stamp.Tables = append(stamp.Tables, c.Version)
	}
	faults := []string{c.publicationFault()}
	stamp.Disabled = c.HasPublication && !c.PublishesAll
	for _, t := range c.tables {
		if !t.serves(e) {
			continue
		}
		fault := t.fault()
		if refusal := t.refusal(e); refusal != nil {
			fault = refusal.Error()
		}
		faults = append(faults, fault)
		place := fmt.Sprint("publication on ", t.OID)
		if t.Membership == 0 {
			stamp.Missing = append(stamp.Missing, place)
			continue
		}
		stamp.Triggers = append(stamp.Triggers, place)
		stamp.Tables = append(stamp.Tables, fmt.Sprint("published ", t.Membership, " ", t.Identity))
		stamp.Disabled = stamp.Disabled || t.fault() != ""
	}
	stamp.Fault = cmp.Or(faults...)
}
