package keyfile_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/store/keyfile"
)

func newKey(t *testing.T) keyfile.Key {
	key, err := keyfile.Paths{filepath.Join(t.TempDir(), "key")}.LoadOrCreate()
	require.NoError(t, err)
	return key
}

func TestRacingProcessesMakeOnePrivateKey(t *testing.T) {
	folder := t.TempDir()
	paths := keyfile.Paths{filepath.Join(folder, "absent", "key"), filepath.Join(folder, "home", "tidings", "key")}
	_, err := paths.Load()
	require.ErrorIs(t, err, fs.ErrNotExist)

	var keys [8]keyfile.Key
	var racers sync.WaitGroup
	for i := range keys {
		racers.Go(func() {
			var err error
			keys[i], err = paths.LoadOrCreate()
			assert.NoError(t, err)
		})
	}
	racers.Wait()
	envelope, err := keys[0].Encrypt([]byte("text"), nil)
	require.NoError(t, err)
	for _, key := range keys {
		require.Equal(t, paths[1], key.Path)
		_, err := key.Decrypt(envelope)
		require.NoError(t, err)
	}
	info, err := os.Stat(paths[1])
	require.NoError(t, err)
	if runtime.GOOS != "windows" {
		require.Equal(t, fs.FileMode(0o600), info.Mode())
	}
}

func TestTheFirstPathIsUsedWhereItsFolderExists(t *testing.T) {
	paths := keyfile.Paths{filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "key")}
	key, err := paths.LoadOrCreate()
	require.NoError(t, err)
	require.Equal(t, paths[0], key.Path)
}

func TestAnUnusableKeyIsRefusedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, []byte("short\n"), 0o600))
	_, err := keyfile.Paths{path}.LoadOrCreate()
	require.ErrorIs(t, err, keyfile.ErrUnusable)
	require.ErrorContains(t, err, path)
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "short\n", string(kept))
}

func TestOnlyReadersOpenAnUnalteredEnvelope(t *testing.T) {
	first, second, stranger := newKey(t), newKey(t), newKey(t)
	earlier, err := first.Encrypt([]byte("earlier"), nil)
	require.NoError(t, err)
	envelope, err := second.Encrypt([]byte("later"), earlier.Readers)
	require.NoError(t, err)
	for _, key := range []keyfile.Key{first, second} {
		text, err := key.Decrypt(envelope)
		require.NoError(t, err)
		require.Equal(t, "later", string(text))
	}
	_, err = stranger.Decrypt(envelope)
	require.ErrorIs(t, err, keyfile.ErrNotReader)

	envelope.Readers = envelope.Readers[:1]
	_, err = second.Decrypt(envelope)
	require.Error(t, err)
}

func TestAKeySavedOnWindowsIsTheSame(t *testing.T) {
	key := newKey(t)
	text, err := os.ReadFile(key.Path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(key.Path, []byte("\uFEFF"+string(text)+"\r\n"), 0o600))
	saved, err := keyfile.Paths{key.Path}.Load()
	require.NoError(t, err)
	assert.Equal(t, key, saved)
}
