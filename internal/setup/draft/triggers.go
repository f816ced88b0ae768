package draft

import (
	"context"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// targetTriggers lists the triggers on the target's mapped tables, each as "NAME on TABLE".
type targetTriggers struct {
	shared     []string // the source's table has a trigger of the same name, whose effects the records already hold
	targetOnly []string
	cannotSkip string // why the target cannot skip them
}

// compareTriggers reads the source's triggers as it does the target's, through a target that it never writes to.
func compareTriggers(
	ctx context.Context, engines site.Engines, from config.URL, destination target.Target, entities []entity, mappings []mapping,
) (found targetTriggers, err error) {
	origin, err := engines.Target(config.Subscriber{Name: subscriberName, Target: from}, "", "")
	if err != nil {
		return found, err
	}
	defer origin.Close()
	for _, m := range mappings {
		if m.Create || m.problem != "" {
			continue
		}
		table := rule.TableName(m.Rule)
		inTarget, err := userTriggers(ctx, destination, table)
		if err != nil {
			return found, err
		}
		if len(inTarget) == 0 {
			continue
		}
		e := entities[slices.IndexFunc(entities, func(e entity) bool { return e.name == m.Entity })]
		inSource, err := userTriggers(ctx, origin, e.table)
		if err != nil {
			return found, err
		}
		for _, trigger := range inTarget {
			if slices.ContainsFunc(inSource, func(t target.Trigger) bool { return t.Name == trigger.Name }) {
				found.shared = append(found.shared, trigger.Name+" on "+table)
				found.cannotSkip = trigger.CannotSkip
			} else if !trigger.Always {
				found.targetOnly = append(found.targetOnly, trigger.Name+" on "+table)
			}
		}
	}
	return found, nil
}

// userTriggers returns a table's triggers, without those of tidings.
func userTriggers(ctx context.Context, database target.Target, table string) ([]target.Trigger, error) {
	catalog, ok := database.(target.TriggerCatalog)
	if !ok {
		return nil, nil
	}
	triggers, err := catalog.Triggers(ctx, table)
	return slices.DeleteFunc(triggers, func(t target.Trigger) bool { return t.Capture }), err
}

func (w *writer) triggers(indent string, found targetTriggers) {
	if len(found.shared) == 0 {
		return
	}
	w.line("%striggers: skip # or fire. The target has triggers that have already run in the source, such as %s",
		indent, printable(found.shared[0]))
	if found.cannotSkip != "" {
		w.note("The target has the source's triggers, which would run a second time: %s. They cannot be skipped yet, "+
			"so apply will refuse and name the remedies: %s.", list(found.shared), found.cannotSkip)
	} else if len(found.targetOnly) > 0 {
		w.note("The target's triggers are skipped, including these, which the source lacks: %s. "+
			"To have one fire, run ALTER TABLE ... ENABLE ALWAYS TRIGGER.", list(found.targetOnly))
	}
}
