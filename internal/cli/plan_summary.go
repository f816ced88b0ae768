package cli

import (
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/source"
)

// maxListed bounds each list in the summary of a plan.
const maxListed = 30

// summarize prints what a plan changes. Each line starts with prefix, and verb is "is" or "would be".
func (a *app) summarize(p *admin.Plan, prefix, verb string) {
	for _, warning := range p.Warnings() {
		a.tell("warning: %s", printableLines(warning.String()))
	}
	switch {
	case p.Idle():
		a.say("%sNothing to do: revision %d is in place.", prefix, p.Number-1)
	case len(p.Changes) == 0:
		a.say("%sThe definitions are those of revision %d, and what the databases lacked %s installed.", prefix, p.Number-1, verb)
	default:
		a.say("%sRevision %d %s saved:", prefix, p.Number, verb)
	}
	for _, change := range p.Changes[:min(len(p.Changes), maxListed)] {
		a.say("%s  %s", prefix, printable(change))
	}
	if len(p.Changes) > maxListed {
		a.say("%s  and %d more", prefix, len(p.Changes)-maxListed)
	}
	for _, note := range p.Notes() {
		a.say("%s%s", prefix, printable(note.String()))
	}
	for _, e := range p.Entities {
		for _, column := range e.Held {
			a.say("%sEntity %s: %s", prefix, e.Name, printable(source.HeldColumn(e.Name, column)))
		}
	}
	a.sayEffects(p, prefix)
	a.sayRisks(p, prefix)
}
