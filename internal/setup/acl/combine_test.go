package acl_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/acl"
)

func TestAGrantReadsOnlyTheHubsThatHaveItsToken(t *testing.T) {
	t.Parallel()
	file := load(t, `
store: postgres://db/store
mqtt: {url: "tcp://127.0.0.1:1883", username: hub, password: secret}
hubs:
  east:
    source: postgres://db/east
    entities: {sale: {table: sale}}
    grants: {office: {token: office-0123456789}, shop: {token: east-shop-0123456789}}
  west:
    source: postgres://db/west
    entities: {sale: {table: sale}}
    grants: {office: {token: office-0123456789}, shop: {token: west-shop-0123456789}}
  bare:
    source: postgres://db/bare
    topic_prefix: ""
    entities: {west: {table: west}}
    grants: {wide: {token: wide-0123456789abc, scope: sale}}
`)
	access, err := acl.Combine(acl.FileHubs(file, nil)[:2])
	require.NoError(t, err)
	filters := map[string][]string{}
	passwords := map[string]config.Secret{}
	for _, a := range access.Accounts() {
		filters[a.Name] = a.Filters
		passwords[a.Name] = a.Password
	}
	assert.Equal(t, map[string][]string{
		"hub":       {"east/sale/#", "east/_tidings/east/#", "west/sale/#", "west/_tidings/west/#"},
		"office":    {"east/sale/#", "east/_tidings/east/marker/#", "west/sale/#", "west/_tidings/west/marker/#"},
		"shop":      {"east/sale/#", "east/_tidings/east/marker/#"},
		"west/shop": {"west/sale/#", "west/_tidings/west/marker/#"},
	}, filters)
	assert.EqualValues(t, "east-shop-0123456789", passwords["shop"])
	assert.EqualValues(t, "west-shop-0123456789", passwords["west/shop"])
	assert.Len(t, access.Warnings, 1)

	// The topic west/sale is both an entity of one hub and a scope of another.
	access, err = acl.Combine(acl.FileHubs(file, nil))
	require.NoError(t, err)
	assert.Len(t, access.Only("bare").Accounts(), 1)
	assert.Len(t, access.Only("west").Accounts(), 1)
	assert.Len(t, access.Only("east").Accounts(), 3)
}
