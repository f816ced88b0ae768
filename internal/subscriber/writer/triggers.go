package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// tableTrigger is a trigger on one of the subscriber's tables.
type tableTrigger struct {
	target.Trigger
	table string
}

func (t tableTrigger) String() string { return "trigger " + t.Name + " on table " + t.table }

// readTriggers returns the triggers of the plan's tables: the user's, and those with which tidings captures a table.
func (e *Engine) readTriggers(ctx context.Context, p *plan) (users, captures []tableTrigger, err error) {
	catalog, ok := e.target.(target.TriggerCatalog)
	if !ok {
		return nil, nil, nil
	}
	for _, t := range slices.SortedFunc(maps.Values(p.tables), byName) {
		triggers, err := catalog.Triggers(ctx, t.Name)
		if err != nil {
			return nil, nil, err
		}
		for _, trigger := range triggers {
			found := tableTrigger{Trigger: trigger, table: t.Name}
			if trigger.Capture {
				captures = append(captures, found)
			} else {
				users = append(users, found)
			}
		}
	}
	return users, captures, nil
}

// checkTriggers returns a target.UnfitError if a write would fire a trigger that is to be skipped, or fill a work table that
// no hub reads. Where that is intended or not certain, it returns a warning.
func (e *Engine) checkTriggers(ctx context.Context, p *plan) (warnings []string, err error) {
	users, captures, err := e.readTriggers(ctx, p)
	if err != nil {
		return nil, err
	}
	var problems []string
	for _, t := range users {
		switch {
		case e.Def.Triggers != config.SkipTriggers:
		case t.Always:
			warnings = append(warnings, fmt.Sprintf(`%s fires despite "triggers: skip", as it is ENABLE ALWAYS; `+
				"to have it skipped, run ALTER TABLE %s ENABLE TRIGGER %q", t, t.table, t.Name))
		case t.CannotSkip != "":
			problems = append(problems, fmt.Sprintf(`%s cannot be skipped: %s. Remove it from the target with %s, `+
				`or let it fire with "triggers: fire"`, t, t.CannotSkip, t.Drop))
		}
	}
	if len(captures) > 0 {
		owner, err := e.target.(target.TriggerCatalog).CaptureOwner(ctx)
		if err != nil {
			return nil, err
		}
		const fills = "every write adds to a work table that no hub reads"
		first := captures[0]
		remedy := "run this in the target: " + dropStatements(captures)
		switch {
		case owner.Unreadable != "":
			warnings = append(warnings, fmt.Sprintf("%s captures changes for a hub, and this role may not read %s to tell for which. "+
				"If it was copied with the source's schema, %s; then %s", first, owner.Unreadable, fills, remedy))
		case owner.Hub == "" || owner.Hub == p.hub.Name && owner.Restored:
			problems = append(problems, fmt.Sprintf("%s is a copy of a source's capture trigger, so %s; "+
				"unless you are about to start a hub on this database, %s", first, fills, remedy))
		case owner.Hub == p.hub.Name:
			warnings = append(warnings, fmt.Sprintf("%s captures changes for a hub named %s, like the hub that this subscriber reads. "+
				"If the target is a copy of that hub's source, %s; then %s", first, owner.Hub, fills, remedy))
		}
	}
	if len(problems) > 0 {
		return nil, target.UnfitError(strings.Join(problems, "\n"))
	}
	return warnings, nil
}

// Warnings returns what an operator should know about a target that Plan accepts.
func (e *Engine) Warnings(ctx context.Context, hub wire.Hub) ([]string, error) {
	p, _, err := e.compile(ctx, hub)
	if err != nil {
		return nil, err
	}
	warnings, err := e.checkTriggers(ctx, p)
	for _, note := range p.shapes.notes {
		warnings = append(warnings, note.String())
	}
	return warnings, err
}

// firesTriggers reports whether the subscriber's writes fire any trigger of the user's.
func (e *Engine) firesTriggers(ctx context.Context, p *plan) (bool, error) {
	users, _, err := e.readTriggers(ctx, p)
	fires := func(t tableTrigger) bool { return t.Always || e.Def.Triggers != config.SkipTriggers }
	return slices.ContainsFunc(users, fires), err
}

func dropStatements(triggers []tableTrigger) string {
	var statements []string
	for _, t := range triggers {
		statements = append(statements, t.Drop)
	}
	return strings.Join(slices.Compact(statements), "; ")
}
