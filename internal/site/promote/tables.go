package promote

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/tabledef"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// pair is a rule's table in the target, and the source's table that it is filled from.
type pair struct {
	writer.Mapping
	target tabledef.Table
	source tabledef.Table // zero for an entity of events, and where this site has no source
	query  bool           // the entity is a query, whose columns need not be its table's
}

// pairs reads the tables of every rule.
func (p Promotion) pairs(ctx context.Context, promoter target.Promoter) ([]pair, error) {
	hub, err := p.hub(ctx)
	if err != nil {
		return nil, err
	}
	mappings, err := p.Engine.Mappings(ctx, hub)
	if err != nil {
		return nil, err
	}
	pairs := make([]pair, len(mappings))
	for i, m := range mappings {
		pairs[i].Mapping = m
		pairs[i].target, err = promoter.Definition(ctx, m.Table)
		if err != nil {
			return nil, err
		}
		if err := p.readSource(ctx, &pairs[i]); err != nil {
			return nil, err
		}
	}
	return pairs, nil
}

func (p Promotion) hub(ctx context.Context) (wire.Hub, error) {
	if p.hasSource() {
		return admin.LocalHub(*p.Site.Revision.Hub, p.Site.Revision.Entities), nil
	}
	return p.Engine.Feed.Hub(ctx)
}

// definitions returns the reader of the source's tables, or nil for a subscriber of another site or of a relay.
func (p Promotion) definitions() source.DefinitionReader {
	if !p.hasSource() {
		return nil
	}
	reader, _ := p.Site.Source.(source.DefinitionReader)
	return reader
}

func (p Promotion) readSource(ctx context.Context, into *pair) (err error) {
	reader, entities := p.definitions(), p.Site.Revision.Entities
	i := slices.IndexFunc(entities, func(e source.Entity) bool { return e.Name == into.Rule.Entity })
	if reader == nil || i < 0 || entities[i].Events {
		return nil
	}
	into.query = entities[i].Query != ""
	into.source, err = reader.Definition(ctx, entities[i].Table)
	return err
}

// Advance moves the target's sequences and auto-increments past its rows, and past the source's own, whose
// values may belong to rows that were deleted or lie outside the scope.
func (p Promotion) Advance(ctx context.Context) error {
	promoter, ok := p.Engine.Promoter()
	if !ok {
		return nil
	}
	for _, advance := range []func(context.Context, target.Promoter) error{p.advanceColumns, p.advanceFreeSequences} {
		if err := advance(ctx, promoter); err != nil {
			return err
		}
	}
	return nil
}

func (p Promotion) advanceColumns(ctx context.Context, promoter target.Promoter) error {
	pairs, err := p.pairs(ctx, promoter)
	if err != nil {
		return err
	}
	if p.definitions() == nil {
		p.Warn("this site cannot read the source, so counters are moved past the target's rows only")
	}
	for _, pair := range pairs {
		for _, column := range pair.target.Columns {
			if column.Counter == nil {
				continue
			}
			// Another rule may have moved the counter since it was read.
			table, err := promoter.Definition(ctx, pair.Table)
			if err != nil {
				return err
			}
			current, _ := table.Column(column.Name)
			if err := promoter.Advance(ctx, table, current, p.sourceCounter(pair, column.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// sourceCounter returns the counter of the source's column that a target's column copies, or nil.
func (p Promotion) sourceCounter(pair pair, column string) *tabledef.Counter {
	for _, from := range pair.source.Columns {
		if pair.Copied[from.Name] != column || from.Counter == nil {
			continue
		}
		if from.Counter.Hidden {
			p.warnHidden(pair.source.Name + "." + from.Name)
			return nil
		}
		return from.Counter
	}
	return nil
}

func (p Promotion) warnHidden(counter string) {
	p.Warn(fmt.Sprintf("the source's role may not read the counter of %s, so the target's may lag behind it; "+
		"grant SELECT on the sequence, and run tidings promote again", counter))
}

func (p Promotion) advanceFreeSequences(ctx context.Context, promoter target.Promoter) error {
	reader, readable := p.Site.Source.(source.SequenceReader)
	advancer, movable := promoter.(target.SequenceAdvancer)
	if !p.hasSource() || !readable || !movable {
		return nil
	}
	all, err := reader.FreeSequences(ctx)
	if err != nil {
		return err
	}
	var known []tabledef.Counter
	for _, sequence := range all {
		if sequence.Hidden {
			p.warnHidden("sequence " + sequence.Sequence)
		} else {
			known = append(known, sequence)
		}
	}
	return advancer.AdvanceFreeSequences(ctx, known)
}
