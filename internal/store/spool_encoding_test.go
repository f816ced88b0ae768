package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

func TestSpooledChangesComeBackWhole(t *testing.T) {
	t.Parallel()
	old := map[string]*string{"null": nil, "empty": new(""), "x": new("é")}
	changes := []source.Change{
		{Entity: "a", Op: source.Insert, Key: wire.Key{"1", ""}},
		{Entity: "a", Op: source.Critical, Key: wire.Key{"\x00\xff"}, Old: old},
		{Entity: "b", Op: source.Delete, Table: "t", Values: `{"id":1}`},
		{Entity: "a", Op: source.Update},
	}
	body := encodeChanges(changes)
	decoded, err := decodeChanges(body, len(changes))
	require.NoError(t, err)
	require.Equal(t, changes, decoded)
	for length := range body {
		_, err := decodeChanges(body[:length], len(changes))
		require.ErrorIs(t, err, errDamagedChunk, "cut at %d", length)
	}
}
