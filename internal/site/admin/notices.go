package admin

import (
	"slices"

	"github.com/tidings/tidings/internal/site/status"
)

// Sentence is text that the console can translate. The only verb of its format is %s.
type Sentence struct {
	Format string
	Args   []string
}

func sentence(format string, args ...string) Sentence { return Sentence{Format: format, Args: args} }

func (s Sentence) String() string { return status.Note(s).String() }

// Warnings lists what may go wrong once the plan is applied. The command line and the console show all of them.
func (p *Plan) Warnings() (warnings []Sentence) {
	if p.Obstacle != nil && !p.Partial {
		warnings = append(warnings, sentence("only grants change, and any other change would be refused: %s", p.Obstacle.Error()))
	}
	for _, t := range p.Targets {
		name := t.Subscriber.Name
		for _, warning := range t.Warnings {
			if !p.repeatsLeftoverNote(t, warning) {
				warnings = append(warnings, sentence("subscriber %s: %s", name, warning))
			}
		}
		if t.Unchecked != nil && !p.disconnects(name) { // that risk gives the cause
			cause := t.Unchecked.Error()
			warnings = append(warnings, sentence("the rules of %s are not checked, and it stalls until this is fixed: %s", name, cause))
		}
	}
	return warnings
}

func (p *Plan) disconnects(subscriber string) bool {
	return slices.ContainsFunc(p.Risks, func(r Risk) bool { return r.Kind == Disconnects && r.Item.Name == subscriber })
}

// Notes lists what else a reader of the plan should know. The command line and the console show all of them.
func (p *Plan) Notes() (notes []Sentence) {
	if p.Partial {
		notes = append(notes, sentence("That is only what revokes or narrows grants. The rest cannot be applied."))
	}
	for _, note := range p.Unpublished {
		notes = append(notes, sentence("Note: %s", note))
	}
	notes = append(notes, p.leftoverNotes()...)
	if p.StartsEpoch() {
		notes = append(notes,
			sentence("An entity returns whose old keys the store lacks, so a new epoch starts, and every consumer reloads everything."))
	}
	return notes
}
