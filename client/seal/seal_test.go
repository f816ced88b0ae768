package seal_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/seal"
	"github.com/tidings/tidings/client/wire"
)

var (
	sealer = seal.NewSealer([]byte("0123456789abcdef0123456789abcdef"), []byte("holders"))
	opener = seal.Opener{Scope: "5101", Keys: *sealer.Keys(wire.View{Scope: "5101", Entities: []string{"pupil"}})}
	marker = wire.Marker{V: wire.Version, Batch: 7, BatchID: "b", Scope: "5101", Messages: map[string]int{"pupil": 1}}
)

func message(name string) []byte {
	return fmt.Appendf(nil, `{"v":1,"hub":"h","epoch":"e","batch":7,"batch_id":"b","part":1,`+
		`"entity":"pupil","scope":"5101/07","schema":"s",`+
		`"entries":[{"op":"insert","type":1,"key":["1"],"version":7,"data":{"name":"%s"}}]}`, name)
}

func sealed(t testing.TB, name string) []byte {
	payload, fits := sealer.Seal("pupil", "5101/07", message(name))
	require.True(t, fits)
	return payload
}

func open(payload []byte) (wire.Message, error) {
	e, err := seal.ParseEnvelope(payload)
	if err != nil {
		return wire.Message{}, err
	}
	return opener.Open(e)
}

func TestEverySizeFits(t *testing.T) {
	t.Parallel()
	sizes := []int{0, wire.MaxMessageBytes - len(message(""))}
	for size := 74_700; size < 74_800; size++ { // where compression sets in
		sizes = append(sizes, size)
	}
	compressed := 0
	for _, size := range sizes {
		name := strings.Repeat("a", size)
		payload := sealed(t, name)
		require.LessOrEqual(t, len(payload), wire.MaxMessageBytes)
		want, err := wire.ParseMessage(message(name))
		require.NoError(t, err)
		got, err := open(payload)
		require.NoError(t, err)
		require.Equal(t, want, got)
		compressed += strings.Count(string(payload), `"deflated"`)
	}
	require.True(t, compressed > 1 && compressed < len(sizes)-1, "%d were compressed", compressed)
}

func TestEveryBitCounts(t *testing.T) {
	t.Parallel()
	signed, err := sealer.Sign(marker)
	require.NoError(t, err)
	for payload, accepts := range map[string]func([]byte) bool{
		string(sealed(t, "Ada")): func(p []byte) bool { _, err := open(p); return err == nil },
		string(signed):           func(p []byte) bool { _, err := opener.Verify(p); return err == nil },
	} {
		require.True(t, accepts([]byte(payload)))
		for i := range 8 * len(payload) {
			changed := []byte(payload)
			changed[i/8] ^= 1 << (i % 8)
			require.False(t, accepts(changed), "%s", changed)
			require.False(t, accepts([]byte(payload[:i/8])))
		}
	}
}

func FuzzOpener(f *testing.F) {
	names := []string{"Ada", strings.Repeat("a", 80_000)}
	signed, err := sealer.Sign(marker)
	require.NoError(f, err)
	for _, seed := range [][]byte{sealed(f, names[0]), sealed(f, names[1]), signed, message("Eve"), []byte(`{,"sealed":"}`)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		if m, err := open(payload); err == nil {
			require.True(t, slices.ContainsFunc(names,
				func(name string) bool { return string(m.Entries[0].Data) == `{"name":"`+name+`"}` }))
		}
		if m, err := opener.Verify(payload); err == nil {
			require.Equal(t, marker.Messages, m.Messages)
		}
	})
}

func BenchmarkSeal(b *testing.B) {
	plain := message(strings.Repeat("a", 15_000))
	b.SetBytes(int64(len(plain)))
	for b.Loop() {
		sealer.Seal("pupil", "5101/07/101", plain)
	}
}

func BenchmarkSign(b *testing.B) {
	for b.Loop() {
		_, _ = sealer.Sign(marker)
	}
}
