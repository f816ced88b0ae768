package elasticsearch_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

func TestOnlyACreatedIndexGainsFields(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request(t, "PUT", "/"+r.name+"_own", "")
	id := wire.Column{Name: "id", Kind: wire.Int}
	require.NoError(t, r.to.Install(t.Context(), []target.Table{{Name: r.name, Columns: []wire.Column{id}}}))

	columns := []wire.Column{id, {Name: "born.on", Kind: wire.Date}}
	tables := []target.Table{{Name: r.name, Columns: columns}, {Name: r.name + "_own", Columns: columns}}
	require.NoError(t, r.to.Install(t.Context(), tables))
	assert.Contains(t, request(t, "GET", "/"+r.name+"/_mapping", ""), `"on":{"type":"date"}`)
	assert.NotContains(t, request(t, "GET", "/"+r.name+"_own/_mapping", ""), "born")
	requests, err := r.to.Plan(t.Context(), tables)
	require.NoError(t, err)
	assert.Empty(t, requests)
}
