package admin

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// kids describes the entity kid, after an edit of its definition and of its table's columns id and name.
func kids(t *testing.T, edit func(def *config.Entity, id, name *wire.Column)) source.Entity {
	t.Helper()
	def := config.Entity{Name: "kid", Table: "kid"}
	columns := []wire.Column{{Name: "id", Kind: wire.Int, Type: "integer"}, {Name: "name", Kind: wire.Text, Type: "character varying(5)"}}
	if edit != nil {
		edit(&def, &columns[0], &columns[1])
	}
	e, err := source.NewEntity(def, "postgres", columns, []string{columns[0].Name})
	require.NoError(t, err)
	e.Rows = 9
	return e
}

func revisionOf(e source.Entity, rules ...config.Rule) store.Revision {
	hub := &config.Hub{Grants: []config.Grant{{Name: "all"}, {Name: "other", Entities: []string{"club"}}}}
	subscribers := []config.Subscriber{{Name: "copy", Rules: rules}}
	return store.Revision{Definitions: config.Definitions{Hub: hub, Subscribers: subscribers}, Entities: []source.Entity{e}}
}

func planBetween(applied, next store.Revision) *Plan {
	p := &Plan{SaveInput: store.SaveInput{Revision: next}, applied: applied}
	p.Targets = []TargetPlan{{Subscriber: next.Subscribers[0], hub: LocalHub(*next.Hub, next.Entities)}}
	keepRecordShapes(p.Entities, applied.Entities)
	p.planResyncs(applied, nil)
	return p
}

func TestWhatAChangeCosts(t *testing.T) {
	type column = wire.Column
	rule := config.Rule{Entity: "kid"}
	for name, c := range map[string]struct {
		edit func(def *config.Entity, id, name *column)
		want EffectKind
	}{
		"description": {edit: func(def *config.Entity, _, _ *column) { def.Description = "x" }},
		"evolve":      {edit: func(def *config.Entity, _, _ *column) { def.Evolve = true }},
		"nullable":    {edit: func(_ *config.Entity, _, name *column) { name.Nullable = true }},
		"longer":      {edit: func(_ *config.Entity, _, name *column) { name.Type = "character varying(40)" }},
		"text":        {edit: func(_ *config.Entity, _, name *column) { name.Type = "text" }},
		"query":       {edit: func(def *config.Entity, _, _ *column) { def.Query = "TABLE kid" }, want: Compared},
		"shorter":     {edit: func(_ *config.Entity, _, name *column) { name.Type = "character varying(4)" }, want: Rewritten},
		"padded":      {edit: func(_ *config.Entity, _, name *column) { name.Type = "character(9)" }, want: Rewritten},
		"excluded":    {edit: func(def *config.Entity, _, _ *column) { def.Exclude = []string{"name"} }, want: Rewritten},
		"wider key":   {edit: func(_ *config.Entity, id, _ *column) { id.Kind, id.Type = wire.BigInt, "bigint" }, want: Rewritten},
		"renamed key": {edit: func(_ *config.Entity, id, _ *column) { id.Name, id.ID = "number", "id" }, want: Rewritten},
		"other kind":  {edit: func(_ *config.Entity, id, _ *column) { id.Kind, id.Type = wire.UUID, "uuid" }, want: Rekeyed},
		"other key":   {edit: func(def *config.Entity, _, _ *column) { def.Key = []string{"name"} }, want: Rekeyed},
	} {
		before := kids(t, nil)
		p := planBetween(revisionOf(before, rule), revisionOf(kids(t, c.edit), rule))
		require.Empty(t, p.Replaced, name)
		if c.want != "" {
			want := Effect{Kind: c.want, Entity: "kid", Rows: 9, Subscribers: Names{"copy"}, Grants: Names{"all"}}
			require.Equal(t, []Effect{want}, p.Effects(), name)
			continue
		}
		require.Empty(t, p.Effects(), name)
		require.Equal(t, before.RecordShape(), p.Entities[0].RecordShape(), name)
		again := planBetween(p.Revision, revisionOf(kids(t, c.edit), rule))
		require.True(t, config.Same(p.Entities, again.Entities), "%s: a second plan finds nothing to change", name)
	}
}

func TestAChangedRuleReloadsItsEntity(t *testing.T) {
	applied := revisionOf(kids(t, nil), config.Rule{Entity: "kid"})
	require.Empty(t, planBetween(applied, revisionOf(kids(t, nil), config.Rule{Entity: "kid", Description: "x"})).Effects())
	require.Equal(t, []Effect{{Kind: Reloaded, Entity: "kid", Rows: 9, Subscribers: Names{"copy"}}},
		planBetween(applied, revisionOf(kids(t, nil), config.Rule{Entity: "kid", Where: "id > 1"})).Effects())
}
