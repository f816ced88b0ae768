package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

func TestAWildcardRuleStandsForTheEntitiesThatCanReachTheSubscriber(t *testing.T) {
	school := []string{"school"}
	hub := wire.Hub{Scope: "east", Shared: []string{"country"}, Schemas: []wire.Schema{
		{Entity: "teacher", Scope: school}, {Entity: "student", Scope: school}, {Entity: "notice", Scope: school, Events: true},
		{Entity: "country"}, {Entity: "setting"},
	}}
	own := config.Rule{Entity: "student", Table: "pupil"}
	def := config.Subscriber{Rules: []config.Rule{{Entity: config.AllEntities, Create: true}, own}}
	require.Equal(t, []config.Rule{own, {Entity: "country", Create: true}, {Entity: "teacher", Create: true}}, def.Expand(hub).Rules)
	require.Equal(t, []int{1, 0, 0}, []int{def.DeclaredIndex(0), def.DeclaredIndex(1), def.DeclaredIndex(2)})
}
