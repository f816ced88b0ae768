package acl_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/acl"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const threeHubs = `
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
`

func TestAGrantReadsOnlyTheHubsThatHaveItsToken(t *testing.T) {
	t.Parallel()
	file := load(t, threeHubs)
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

func TestAPrivateBrokerGivesGrantsWhatACLPrints(t *testing.T) {
	t.Parallel()
	file := load(t, threeHubs)
	for _, hubs := range [][]acl.Hub{acl.FileHubs(file, nil)[:2], acl.FileHubs(file, nil)} {
		var revisions []store.Revision
		for _, h := range slices.Backward(hubs) { // the file's order decides, and not the store's
			revisions = append(revisions, revisionOf(t, *h.File.Hub))
		}
		printed, err := acl.Combine(hubs)
		require.NoError(t, err)
		private, err := acl.CombineApplied(file, revisions)
		require.NoError(t, err)
		assert.Equal(t, acl.MosquittoRules(printed.Accounts()[1:]), acl.MosquittoRules(private.Accounts()[1:]))
		assert.Equal(t, printed.Warnings, private.Warnings)
		assert.Equal(t, acl.Account{Name: "hub", Password: "secret", Filters: []string{"#"}, Publish: true}, private.Accounts()[0])

		passwords, err := acl.MosquittoPasswords(private.Accounts())
		require.NoError(t, err)
		hash, err := acl.MosquittoHash("east-shop-0123456789")
		require.NoError(t, err)
		assert.Contains(t, passwords, "\nshop:"+hash+"\n")
	}
}

// revisionOf returns a hub as the store has it, without its tokens.
func revisionOf(t *testing.T, hub config.Hub) store.Revision {
	var rev store.Revision
	rev.Hub = &hub
	rev.BrokerHashes = map[config.Secret]string{}
	hub.Grants = slices.Clone(hub.Grants)
	for i, g := range hub.Grants {
		hash, err := acl.MosquittoHash(g.Token)
		require.NoError(t, err)
		hub.Grants[i].Token = g.Token.Hash()
		rev.BrokerHashes[g.Token.Hash()] = hash
	}
	for _, e := range hub.Entities {
		var entity source.Entity
		entity.Name = e.Name
		rev.Entities = append(rev.Entities, entity)
	}
	return rev
}
