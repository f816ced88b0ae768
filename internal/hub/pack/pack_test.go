package pack_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub/pack"
	"github.com/tidings/tidings/internal/store"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

var header = wire.Header{
	V: wire.Version, Hub: strings.Repeat("h", 60), Entity: strings.Repeat("e", 60),
	Epoch: store.NewID(), BatchID: store.NewID(), Batch: math.MaxInt64, Part: 4,
}

func object(size int) []byte { return []byte(`{"a":"` + strings.Repeat("x", size-8) + `"}`) }

func TestEveryRecordIsPackedOnceInOrderAndWithinTheLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var records []*store.Record
		for run := range rapid.IntRange(1, 4).Draw(t, "runs") {
			schema := rapid.SampledFrom([]string{"s", "t"}).Draw(t, "schema")
			r := store.Record{Op: wire.Update, Version: 1, Scope: wire.Scope(fmt.Sprint(run / 3)), Schema: schema}
			switch size := rapid.OneOf(rapid.IntRange(-1, 0), rapid.IntRange(1900, 2000), rapid.IntRange(8, 9000)).Draw(t, "size"); size {
			case -1:
				r.Ref, r.RefBytes = wire.LargePath+"x", 500_000
			case 0:
				r.Op, r.Old = wire.Delete, object(8)
			default:
				r.Data = object(size)
			}
			for range rapid.IntRange(1, 110).Draw(t, "count") {
				r.Key = wire.Key{fmt.Sprint(len(records))}.String()
				records = append(records, new(r))
			}
		}
		for i, packed := range pack.Messages(header, records) {
			m, err := wire.ParseMessage(packed.Body) // which checks the limits
			require.NoError(t, err)
			require.Equal(t, []int{header.Part + i, header.Part + i, len(m.Entries)}, []int{m.Part, packed.Part, packed.Entries})
			require.Equal(t, len(packed.Body)+records[0].RefBytes, packed.Size)
			for _, e := range m.Entries {
				require.True(t, e.Ref == "" || len(m.Entries) == 1, "a reference goes alone")
				require.Equal(t, *records[0], store.Record{
					Op: e.Op, Version: e.Version, Scope: m.Scope, Schema: m.Schema, Key: e.Key.String(),
					Data: e.Data, Old: e.Old, Ref: e.Ref, RefBytes: records[0].RefBytes,
				})
				records = records[1:]
			}
		}
		require.Empty(t, records)
	})
}

func TestAMessageIsFilledToItsLastByte(t *testing.T) {
	pair := func(size int) []store.Message {
		return pack.Messages(header, []*store.Record{
			{Op: wire.Update, Key: `["1"]`, Data: object(50_000)},
			{Op: wire.Update, Key: `["2"]`, Data: object(size)},
		})
	}
	room := 8 + wire.MaxMessageBytes - len(pair(8)[0].Body)
	require.Len(t, pair(room)[0].Body, wire.MaxMessageBytes)
	require.Len(t, pair(room+1), 2)
}

func TestTheLargestInlineEntryFitsWithTheLongestScope(t *testing.T) {
	packed := pack.Messages(header, []*store.Record{{
		Op: wire.Update, Type: 49999, Version: math.MaxInt64, Key: `[""]`, Schema: "12345678",
		Scope: wire.NewScope(strings.Repeat(`"`, wire.MaxNameBytes-4)), Data: object(pack.MaxInline - 8), Old: object(8),
	}})
	_, err := wire.ParseMessage(packed[0].Body)
	require.NoError(t, err)
}
