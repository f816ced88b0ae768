package elasticsearch_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/target"
)

func entriesOf(value []byte, keys ...string) (entries []target.LedgerEntry) {
	for _, key := range keys {
		entries = append(entries, target.LedgerEntry{Namespace: "v", Key: key, Value: value})
	}
	return entries
}

func TestAContinuedTransactionRewritesEntriesAndIsFenced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ctx := t.Context()
	keys := []string{"only read", "deleted", "added", "absent", "undone"}
	require.NoError(t, r.begin().Commit(ctx, entriesOf([]byte("1"), "only read", "deleted"), nil))

	first := r.begin()
	_, err := first.LedgerEntries(ctx, "v", keys)
	require.NoError(t, err)
	require.NoError(t, first.Commit(ctx, append(entriesOf([]byte("2"), "added", "undone"), entriesOf(nil, "deleted")...), nil))
	second, err := first.(target.Continuer).Continue(ctx)
	require.NoError(t, err)
	last := []byte("3")
	require.NoError(t, second.Commit(ctx, append(entriesOf(last, keys[:4]...), entriesOf(nil, "undone")...), nil))

	loser, err := second.(target.Continuer).Continue(ctx)
	require.NoError(t, err)
	require.NoError(t, r.begin().Commit(ctx, nil, nil))
	require.ErrorIs(t, loser.Commit(ctx, entriesOf([]byte("4"), keys...), nil), target.ErrStale)

	values, err := r.begin().LedgerEntries(ctx, "v", keys)
	require.NoError(t, err)
	assert.Equal(t, [][]byte{last, last, last, last, nil}, values)
}
