package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/acl"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Plan is the difference between some definitions and what is in place.
type Plan struct {
	store.SaveInput
	Changes []string // to the definitions, in words; with none, no revision is saved

	Store   []string // SQL statements, as in Source
	Source  []string
	Targets []TargetPlan

	Unpublished []string // which of the source's tables are left out, and why

	// Obstacle is the error that limits this plan to grants. It is nil for a full plan. See planRestrictions.
	Obstacle error
	Partial  bool // the definitions ask for more than this limited plan does

	Prunes bool // Apply removes the data that the plan leaves in the targets

	Risks   []Risk // Apply refuses those that block, unless Accept has named their kind
	Address string // where the request to apply comes from, for the audit trail

	accepted []RiskKind
	publish  []string
	applied  store.Revision
	removed  map[string]bool // as store.Entities.Removed returns
}

// Idle reports whether all is in place.
func (p *Plan) Idle() bool {
	return len(p.Changes)+len(p.Store)+len(p.Source)+len(p.Resync) == 0 &&
		!slices.ContainsFunc(p.Targets, TargetPlan.needsInstall)
}

// StoreBytes estimates the size of the store's copy of the records: their values, and a row, two index entries and
// room for an update for each.
func (p *Plan) StoreBytes() (rows, size int64) {
	for _, e := range p.Entities {
		rows += e.Rows
		size += e.Bytes*3/2 + e.Rows*250
	}
	return rows, size
}

// NewPlan checks a file's definitions against the databases, and changes nothing. All that is wrong
// with them comes as one *config.Error. Held columns that are to be published are named as ENTITY.COLUMN.
func NewPlan(ctx context.Context, s *site.Site, file *config.File, publish ...string) (*Plan, error) {
	p, err := planDefinitions(ctx, s, file, withHashedTokens(file.Definitions), store.ViaFile, publish)
	if err != nil {
		return nil, err
	}
	p.BrokerHashes, err = acl.BrokerHashes(file)
	return p, err
}

// planDefinitions checks a file, and plans a revision with these definitions.
func planDefinitions(
	ctx context.Context, s *site.Site, file *config.File, defs config.Definitions, via store.Via, publish []string,
) (*Plan, error) {
	p, err := planAll(ctx, s, file, defs, publish)
	if err != nil {
		if restrictions := planRestrictions(s, defs, publish, err); restrictions != nil {
			return restrictions, nil
		}
		return nil, err
	}
	p.Via = via
	if err := p.findRisks(ctx, s); err != nil {
		return nil, err
	}
	return p, nil
}

func planAll(ctx context.Context, s *site.Site, file *config.File, defs config.Definitions, publish []string) (*Plan, error) {
	p := &Plan{SaveInput: store.SaveInput{Revision: store.Revision{Number: s.Revision.Number + 1, Definitions: defs}}, publish: publish}
	var problems []string
	var err error
	p.Store, err = s.Store.Plan(ctx)
	if err != nil {
		return nil, err
	}
	p.Entities, problems, err = describeEntities(ctx, s, file, defs, publish)
	if err != nil {
		return nil, err
	}
	if defs.Hub != nil {
		p.Entities = markHidden(p.Entities, defs.Hub.Grants)
	}
	p.applied = s.Revision
	setSharedSince(p.Revision, s.Revision)
	keepRecordShapes(p.Entities, s.Revision.Entities)
	if len(problems) == 0 {
		problems = publishProblems(p.Entities, publish)
	}
	storeProblems, err := encodingProblems(ctx, s)
	if err != nil {
		return nil, err
	}
	problems = slices.Concat(storeProblems, problems, grantProblems(file, p.Entities), paddedScopeProblems(file, p.Entities))
	p.Targets = planTargets(ctx, s, file, p.Entities)
	for _, t := range p.Targets {
		problems = append(problems, t.problems...)
	}
	loops, err := loopProblems(ctx, s, file, p)
	if err != nil {
		return nil, err
	}
	problems = append(problems, loops...)
	if len(problems) > 0 {
		return nil, &config.Error{Problems: append(problems, heldRemedies(p.Entities, problems)...)}
	}
	p.Changes = changes(s.Revision, p.Revision)
	p.supersedeTargets()
	if file.Hub == nil {
		return p, nil
	}
	p.Unpublished, err = unpublishedTables(ctx, s, defs, p.Entities)
	if err != nil {
		return nil, err
	}
	return p, planSource(ctx, s, p)
}

// withHashedTokens returns definitions as a revision keeps them.
func withHashedTokens(defs config.Definitions) config.Definitions {
	if defs.Hub != nil {
		defs.Hub = new(*defs.Hub)
		defs.Hub.Grants = slices.Clone(defs.Hub.Grants)
		for i, g := range defs.Hub.Grants {
			defs.Hub.Grants[i].Token = g.Token.Hash()
		}
	}
	return defs
}

// describeEntities returns the entities that the source has, and what is wrong with the others.
func describeEntities(
	ctx context.Context, s *site.Site, file *config.File, defs config.Definitions, publish []string,
) (entities []source.Entity, problems []string, err error) {
	if file.Hub == nil {
		return nil, nil, nil
	}
	if relay, ok := s.Source.(source.Copy); ok {
		entities, err = relay.Entities(ctx)
		if broken, ok := errors.AsType[*source.BrokenError](err); ok {
			return nil, []string{file.Locate("hub.follow", broken.Reason)}, nil
		}
		return entities, nil, err
	}
	for _, def := range file.Hub.Entities {
		e, err := Describe(ctx, s, def, publish...)
		if broken, ok := errors.AsType[*source.BrokenError](err); ok {
			path := "hub.entities." + def.Name
			if oldName, ok := errors.AsType[*oldNameError](err); ok {
				path += "." + oldName.setting
			}
			problems = append(problems, file.Locate(path, broken.Reason))
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		entities = append(entities, e)
	}
	matches, more, err := describeMatches(ctx, s, file, defs, publish)
	if err != nil {
		return nil, nil, err
	}
	entities = append(entities, matches...)
	problems = append(problems, more...)
	if len(problems) == 0 {
		problems = unknownEntityProblems(file, entities)
	}
	return entities, problems, nil
}

// planSource plans the source's statements, and lists the entities to resync: those that are new or changed,
// and those whose capture is replaced, or is broken and may have missed changes.
func planSource(ctx context.Context, s *site.Site, p *Plan) (err error) {
	if source.OpenedForOther(s.Source, p.Hub.Capture) {
		return &config.Error{Problems: []string{"hub.capture can be changed only with a file; set it there and run: tidings apply"}}
	}
	p.Source, err = s.Source.Plan(ctx, p.Entities)
	if err != nil {
		return err
	}
	var findings []source.Finding
	if len(p.Source) > 0 && s.Revision.Number > 0 {
		findings, err = s.Source.Check(ctx, s.Revision.Entities)
		if err != nil {
			return err
		}
	}
	p.planResyncs(s.Revision, findings)
	if s.Revision.Hub == nil {
		return nil
	}
	p.removed, err = s.Store.Entities().Removed(ctx)
	return err
}

// planResyncs lists the entities to resync, given what is wrong with the applied revision's capture.
func (p *Plan) planResyncs(applied store.Revision, findings []source.Finding) {
	before := index(applied.Entities, func(e source.Entity) string { return e.Name })
	for _, e := range p.Entities {
		old, existed := before[e.Name]
		faulty := slices.ContainsFunc(findings, func(f source.Finding) bool {
			return f.Severity == source.Fault && (f.Entity == e.Name || f.Entity == "")
		})
		if !e.Events && (!existed || faulty || switchesCapture(applied, p.Revision) || recordsMayDiffer(old, e)) {
			p.Resync = append(p.Resync, e)
		}
		if existed && old.Events != e.Events {
			p.Replaced = append(p.Replaced, e.Name)
		}
	}
}

func index[T any](items []T, name func(T) string) map[string]T {
	byName := make(map[string]T, len(items))
	for _, item := range items {
		byName[name(item)] = item
	}
	return byName
}
