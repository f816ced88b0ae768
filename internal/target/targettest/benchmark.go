package targettest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Benchmark times a subscriber's transaction, by step and for each row. Half of a batch's rows are new.
func Benchmark(b *testing.B, e SQLEngine) {
	for _, size := range []int{20_000, 1} {
		b.Run(fmt.Sprint(size, " rows"), func(b *testing.B) {
			r := e.fixture(b)
			table := r.create(1, column("id", wire.BigInt), column("city", wire.Text), column("district", wire.Text),
				column("school", wire.Text), column("name", wire.Text), column("born", wire.Date), column("grade", wire.Int),
				column("score", wire.Decimal), column("address", wire.Text), column("updated", wire.Instant))
			w := r.change(target.Upsert, table, "id city district school name born grade score address updated")
			spent := map[string]time.Duration{}
			first := 0
			for b.Loop() {
				batch(r.fixture, w, first, size, spent)
				first += size / 2
			}
			for step, took := range spent {
				b.ReportMetric(took.Seconds()*1e6/float64(b.N*size), step+"-µs/row")
			}
		})
	}
}

func batch(r *fixture, w target.Write, first, size int, spent map[string]time.Duration) {
	keys, entries := make([]string, size), make([]target.LedgerEntry, size)
	for i := range size {
		id := strconv.Itoa(first + i)
		keys[i] = wire.Key{id}.String()
		entries[i] = target.LedgerEntry{Namespace: "v/student", Key: keys[i], Value: fmt.Appendf(nil, "%20d", r.step)}
		w.Rows = append(w.Rows, row(id, "5101", "07", "101", "学生"+id, "2010-01-01", strconv.FormatInt(r.step, 10), "12.34",
			strings.Repeat("0123456789abcdef", 6), "2026-01-01T00:00:01.000001Z"))
	}
	start := time.Now()
	lap := func(step string, err error) {
		require.NoError(r, err)
		spent[step] += time.Since(start)
		start = time.Now()
	}
	tx := r.begin()
	_, err := tx.LedgerEntries(r.Context(), "v/student", keys)
	lap("notes", err)
	refusals, err := tx.Write(r.Context(), []target.Write{w})
	lap("write", err)
	require.Empty(r, refusals)
	r.commit(tx, entries...)
	lap("commit", nil)
	r.compare(w)
	lap("compare", nil)
}
