package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// maxLeftoverNotes bounds the notes of a plan that removes hundreds of rules.
const maxLeftoverNotes = 30

// LeavesData reports whether the plan leaves data in a target that Prunes would remove.
func (p *Plan) LeavesData() bool {
	return len(p.Changes) > 0 && slices.ContainsFunc(p.Targets, func(t TargetPlan) bool { return len(t.leftovers) > 0 })
}

// leftoverNotes say what data stays in the targets, and how to remove it.
func (p *Plan) leftoverNotes() (notes []Sentence) {
	if len(p.Changes) == 0 {
		return nil
	}
	for _, old := range p.applied.Subscribers {
		stays := func(s config.Subscriber) bool { return s.Name == old.Name && s.Target.String() == old.Target.String() }
		if !slices.ContainsFunc(p.Subscribers, stays) && !strings.HasPrefix(old.Target.Scheme(), "webhook") {
			notes = append(notes,
				sentence("The rows of subscriber %s stay in %s, and are no longer updated.", old.Name, old.Target.String()))
		}
	}
	for _, t := range p.Targets {
		for _, l := range t.leftovers {
			notes = append(notes, p.leftoverNote(l))
		}
	}
	if more := len(notes) - maxLeftoverNotes; more > 0 {
		notes = append(notes[:maxLeftoverNotes], sentence("Data stays in %s more tables.", fmt.Sprint(more)))
	}
	return notes
}

// repeatsLeftoverNote reports whether a target's warning offers to remove data that a note of the plan covers.
func (p *Plan) repeatsLeftoverNote(t TargetPlan, warning string) bool {
	isOffered := func(l writer.Leftover) bool { return strings.HasSuffix(warning, l.Command()) }
	return len(p.Changes) > 0 && slices.ContainsFunc(t.leftovers, isOffered)
}

func (p *Plan) leftoverNote(l writer.Leftover) Sentence {
	switch {
	case len(l.Columns) == 0 && p.Prunes:
		return sentence("The rows that %s wrote to table %s are removed.", l.Subscriber, l.Table)
	case len(l.Columns) == 0:
		return sentence("The rows that %s wrote to table %s stay, and are no longer updated. To remove them afterwards: %s",
			l.Subscriber, l.Table, l.Command())
	case p.Prunes:
		return sentence("The values that %s wrote to %s of table %s are removed.", l.Subscriber, l.ColumnList(), l.Table)
	}
	return sentence("The values that %s wrote to %s of table %s stay, and are no longer updated. To remove them afterwards: %s",
		l.Subscriber, l.ColumnList(), l.Table, l.Command())
}

// prune removes the data that a saved plan has left in the targets, if the plan asks for that.
func prune(ctx context.Context, s *site.Site, p *Plan) (err error) {
	for _, t := range p.Targets {
		if p.Prunes && len(t.leftovers) > 0 {
			err = errors.Join(err, s.With(t.Subscriber, func(e *writer.Engine) error { return pruneAll(ctx, e, t.leftovers) }))
		}
	}
	if err != nil {
		return fmt.Errorf("revision %d is saved, but some data stays: %w", p.Number, err)
	}
	return nil
}

// pruneAll tries again while it gets further, since foreign keys may need another order.
func pruneAll(ctx context.Context, e *writer.Engine, left []writer.Leftover) error {
	for {
		var failed []writer.Leftover
		var failures error
		for _, l := range left {
			if err := e.Prune(ctx, l.Table, l.Columns); err != nil {
				failed = append(failed, l)
				failures = errors.Join(failures, fmt.Errorf("%w; then run: %s", err, l.Command()))
			}
		}
		if len(failed) == 0 || len(failed) == len(left) {
			return failures
		}
		left = failed
	}
}
