package admin

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

func TestAccessIsTakenAwayWhenNothingElseCanBeApplied(t *testing.T) {
	type hide = map[string][]string
	kid, pet := config.Entity{Name: "kid"}, config.Entity{Name: "pet"}
	far := config.Grant{Name: "far", Token: "old", Scope: "51/07", Hide: hide{"kid": {"card"}}}
	s := &site.Site{Revision: store.Revision{
		Number:      3,
		Definitions: config.Definitions{Hub: &config.Hub{Entities: []config.Entity{kid, pet}, Grants: []config.Grant{far}}},
		Entities:    []source.Entity{shaped(t, kid, "id", "phone", "card"), shaped(t, pet, "id")},
	}}
	edited := func(edit func(*config.Grant)) []config.Grant {
		g := far
		edit(&g)
		return []config.Grant{g}
	}
	cause := errors.New("column phone was dropped")
	plan := func(grants []config.Grant, entities ...config.Entity) *Plan {
		return planRestrictions(s, config.Definitions{Hub: &config.Hub{Entities: entities, Grants: grants}}, nil, cause)
	}
	changedKid := config.Entity{Name: "kid", Table: "child"}

	for name, c := range map[string]struct{ wanted, saved []config.Grant }{
		"revoked":     {},
		"new grant":   {wanted: []config.Grant{{Name: "near", Token: "new"}}},
		"moved aside": {wanted: edited(func(g *config.Grant) { g.Scope = "51/08" })},
		"new token, wider scope": {
			wanted: edited(func(g *config.Grant) { g.Token, g.Scope = "new", "51" }),
			saved:  edited(func(g *config.Grant) { g.Token = "new" }),
		},
		"deeper scope, fewer entities": {
			wanted: edited(func(g *config.Grant) { g.Scope, g.Entities = "51/07/101", []string{"kid", "bus"} }),
			saved:  edited(func(g *config.Grant) { g.Scope, g.Entities = "51/07/101", []string{"kid"} }),
		},
		"hides others": {
			wanted: edited(func(g *config.Grant) { g.Hide = hide{"kid": {"phone", "misspelt"}} }),
			saved:  edited(func(g *config.Grant) { g.Hide = hide{"kid": {"card", "phone"}} }),
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := plan(c.wanted, changedKid, pet)
			require.NotNil(t, p)
			assert.True(t, p.Partial)
			assert.Equal(t, 4, p.Number)
			assert.Equal(t, c.saved, p.Hub.Grants)
			assert.Equal(t, s.Revision.Hub.Entities, p.Hub.Entities)
			assert.Equal(t, s.Revision.Entities, p.Entities)
		})
	}

	t.Run("a removed entity leaves its grants", func(t *testing.T) {
		assert.Equal(t, []string{"kid"}, plan([]config.Grant{far}, kid).Hub.Grants[0].Entities)
	})
	t.Run("a change of grants alone is applied whole", func(t *testing.T) {
		wanted := []config.Grant{{Name: "near", Token: "new"}}
		p := plan(wanted, kid, pet)
		assert.False(t, p.Partial)
		assert.Equal(t, wanted, p.Hub.Grants)
	})
	t.Run("widening waits", func(t *testing.T) {
		assert.Nil(t, plan(edited(func(g *config.Grant) { g.Scope, g.Hide = "", nil }), kid, pet))
	})
}
