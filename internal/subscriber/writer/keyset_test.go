package writer

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
)

func TestKeySetIsExactPastItsMemory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	const keys, limit = 30_000, 700
	s := newKeySet(limit)
	defer s.close()
	for i := range keys {
		s.add(1, wire.Key{strconv.Itoa(2 * i)})
		s.add(1, wire.Key{strconv.Itoa(i / 2 * 2)}) // once more, when it may be in a file
	}
	require.Less(t, len(s.recent), limit)
	require.LessOrEqual(t, len(s.files), 7)
	for i := range 2 * keys {
		require.Equal(t, i%2 == 0, s.has(1, wire.Key{strconv.Itoa(i)}), i)
	}
	require.False(t, s.has(2, wire.Key{"10"}))
	require.False(t, s.has(1, wire.Key{"1", "0"}))
	require.NoError(t, s.err)

	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left, "a crash would leave no file")
}

func TestKeySetWithoutRoomCallsNoRowExtra(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	s := newKeySet(1)
	s.add(1, wire.Key{"1"})
	require.ErrorContains(t, s.err, "TMPDIR")
	require.True(t, s.has(1, wire.Key{"1"}))
}
