package targettest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

func (r *fixture) checkpoint(subscriber string) target.Checkpoint {
	r.Helper()
	c, err := r.connect().Checkpoint(r.Context(), subscriber)
	require.NoError(r, err)
	return c
}

func checkpoint(r *fixture) {
	r.install()
	first := r.checkpoint(r.subscriber)
	assert.Zero(r, first.Step)
	assert.Empty(r, first.State)
	for step, state := range [][]byte{[]byte("one"), {0, 0xff, '\'', '\\'}} {
		require.NoError(r, apply(r.Context(), r.target, r.subscriber, int64(step), state))
		assert.Equal(r, target.Checkpoint{Step: int64(step + 1), State: state}, r.checkpoint(r.subscriber))
	}
	assert.Zero(r, r.checkpoint(strings.ToUpper(r.subscriber)).Step, "another subscriber")
}

// apply is a whole transaction, which also keeps its state as a ledger entry.
func apply(ctx context.Context, to target.Target, subscriber string, step int64, state []byte, writes ...target.Write) error {
	tx, err := to.Begin(ctx, subscriber, step)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	if _, err := tx.Write(ctx, writes); err != nil {
		return err
	}
	return tx.Commit(ctx, []target.LedgerEntry{{Namespace: "state", Key: "last", Value: state}}, state)
}

func staleStep(r *fixture) {
	seat := r.seat()
	late := r.change(target.Upsert, seat, "id who", row("1", "late"))
	require.ErrorIs(r, apply(r.Context(), r.target, r.subscriber, 3, nil, late), target.ErrStale, "a step never reached")
	r.write(r.change(target.Upsert, seat, "id who", row("1", "first")))
	r.write(r.change(target.Upsert, seat, "id who", row("1", "second")))
	for _, step := range []int64{0, 1, 3} {
		require.ErrorIs(r, apply(r.Context(), r.target, r.subscriber, step, nil, late), target.ErrStale, "step %d", step)
	}
	assert.Equal(r, "second", r.Row(seat, wire.Key{"1"})["who"])
	assert.EqualValues(r, 2, r.checkpoint(r.subscriber).Step)
}

func racingWorkers(r *fixture) {
	seat := r.seat()
	workers := []target.Target{r.target, r.connect(), r.connect()}
	for step := range int64(5) {
		var group errgroup.Group
		won := make(chan string, len(workers))
		for i, worker := range workers {
			name := fmt.Sprintf("worker %d at %d", i, step)
			w := r.change(target.Upsert, seat, "id who", row("1", name))
			group.Go(func() error {
				err := apply(r.Context(), worker, r.subscriber, step, []byte(name), w)
				if errors.Is(err, target.ErrStale) {
					return nil
				}
				if err != nil {
					return err
				}
				won <- name
				return nil
			})
		}
		require.NoError(r, group.Wait())
		require.Len(r, won, 1)
		winner := <-won
		assert.Equal(r, target.Checkpoint{Step: step + 1, State: []byte(winner)}, r.checkpoint(r.subscriber))
		assert.Equal(r, map[string]string{"last": winner}, r.namespace(r.subscriber, "state", 10))
		assert.Equal(r, winner, r.Row(seat, wire.Key{"1"})["who"])
	}
}

func rollback(r *fixture) {
	seat := r.seat()
	w := r.change(target.Upsert, seat, "id who", row("1", "undone"))
	tx := r.begin()
	_, err := tx.Write(r.Context(), []target.Write{w})
	require.NoError(r, err)
	if r.target.Atomic() {
		assert.Nil(r, r.Row(seat, wire.Key{"1"}), "before the commit")
	}
	tx.Rollback(r.Context())
	if r.target.Atomic() {
		assert.Nil(r, r.Row(seat, wire.Key{"1"}))
	}
	assert.Zero(r, r.checkpoint(r.subscriber).Step)

	tx = r.begin()
	r.commit(tx)
	tx.Rollback(r.Context())
	assert.EqualValues(r, 1, r.checkpoint(r.subscriber).Step, "a rollback after the commit does nothing")
}

func (r *fixture) entries(namespace string, keys ...string) [][]byte {
	r.Helper()
	tx := r.begin()
	defer tx.Rollback(r.Context())
	values, err := tx.LedgerEntries(r.Context(), namespace, keys)
	require.NoError(r, err)
	return values
}

func (r *fixture) namespace(subscriber, namespace string, limit int) map[string]string {
	r.Helper()
	all := map[string]string{}
	for from := ""; ; {
		entries, next, err := r.target.LedgerEntries(r.Context(), subscriber, namespace, from, limit)
		require.NoError(r, err)
		require.LessOrEqual(r, len(entries), limit)
		for _, entry := range entries {
			require.Equal(r, namespace, entry.Namespace)
			all[entry.Key] = string(entry.Value)
		}
		if next == "" {
			return all
		}
		from = next
	}
}

func entries(r *fixture) {
	r.install()
	var long strings.Builder // random, so that no index can compress it
	for long.Len() < 2200 {
		long.WriteString(rand.Text()[:20])
	}
	keys := []string{"wu", "WU", "wu ", `["学","🎒"]`, `'"\%_*`, long.String(), "empty", "large"}
	want := [][]byte{{1}, {2}, {3}, {0, 0xff, 0}, []byte(`'\`), {6}, {}, bytes.Repeat([]byte{0, 'x', 0xfe}, 1<<20)}
	written := []target.LedgerEntry{{Namespace: "v/other", Key: "wu", Value: []byte("other")}}
	for i, key := range keys {
		written = append(written, target.LedgerEntry{Namespace: "v", Key: key, Value: want[i]})
	}
	r.commit(r.begin(), written...)
	require.True(r, assert.ObjectsAreEqual(append(want, nil, want[0]), r.entries("v", append(keys, "absent", "wu")...)))
	assert.Len(r, r.namespace(r.subscriber, "v", 3), len(keys))
	assert.Empty(r, r.namespace(uniqueName("reader"), "v", 3), "another subscriber")
	assert.Empty(r, r.entries("v"))

	// An engine may treat the entries that it has read differently from the others.
	tx := r.begin()
	_, err := tx.LedgerEntries(r.Context(), "v", []string{"wu", "WU", "new", "never"})
	require.NoError(r, err)
	r.commit(tx,
		target.LedgerEntry{Namespace: "v", Key: "wu", Value: []byte("read")}, target.LedgerEntry{Namespace: "v", Key: "WU"},
		target.LedgerEntry{Namespace: "v", Key: "new", Value: []byte("added")}, target.LedgerEntry{Namespace: "v", Key: "never"},
		target.LedgerEntry{Namespace: "v", Key: "wu ", Value: []byte("unread")}, target.LedgerEntry{Namespace: "v", Key: "empty"})
	assert.Equal(r, [][]byte{[]byte("read"), nil, []byte("added"), nil, []byte("unread"), nil},
		r.entries("v", "wu", "WU", "new", "never", "wu ", "empty"))
	assert.Equal(r, map[string]string{"wu": "other"}, r.namespace(r.subscriber, "v/other", 3))
}

func pagingEntries(r *fixture) {
	r.install()
	want := map[string]string{}
	var written []target.LedgerEntry
	for i := range 2500 {
		entry := target.LedgerEntry{Namespace: "v", Key: wire.Key{strconv.Itoa(i)}.String(), Value: []byte(strconv.Itoa(-i))}
		written = append(written, entry)
		want[entry.Key] = string(entry.Value)
	}
	r.commit(r.begin(), written...)
	assert.Equal(r, want, r.namespace(r.subscriber, "v", 500))

	// A sweep deletes each page before it asks for the next.
	seen := map[string]string{}
	for from := ""; ; {
		page, next, err := r.target.LedgerEntries(r.Context(), r.subscriber, "v", from, 700)
		require.NoError(r, err)
		for i, entry := range page {
			seen[entry.Key] = string(entry.Value)
			page[i].Value = nil
		}
		r.commit(r.begin(), page...)
		if next == "" {
			break
		}
		from = next
	}
	assert.Equal(r, want, seen)
	assert.Empty(r, r.namespace(r.subscriber, "v", 500))
}

// installingAtOnce has several subscribers start on one empty database, and feed the same rows.
func installingAtOnce(r *fixture) {
	seat := newTable(1, column("id", wire.Int), column("who", wire.Text))
	var group errgroup.Group
	for range 4 {
		other := r.connect()
		group.Go(func() error { return other.Install(r.Context(), []target.Table{seat}) })
	}
	require.NoError(r, group.Wait())
	statements, err := r.target.Plan(r.Context(), []target.Table{seat})
	require.NoError(r, err)
	assert.Empty(r, statements)

	for i := range 4 {
		other, id := r.connect(), strconv.Itoa(i)
		w := r.change(target.Upsert, seat, "id who", row(id, "reader "+id))
		group.Go(func() error { return apply(r.Context(), other, r.subscriber+id, 0, nil, w) })
	}
	require.NoError(r, group.Wait())
	r.install(seat)
	for i := range 4 {
		assert.Equal(r, fmt.Sprint("reader ", i), r.Row(seat, wire.Key{strconv.Itoa(i)})["who"])
	}
}

// largestEntry is more than a MariaDB server takes in one packet. No part of it outlives it.
func largestEntry(r *sqlFixture) {
	r.install()
	for i, size := range []int{wire.MaxRecordBytes + 1000, 1<<20 + 1, 1 << 20, 1} {
		value := bytes.Repeat([]byte{0, '\'', byte(i)}, size/3+1)[:size]
		r.commit(r.begin(), target.LedgerEntry{Namespace: "parked", Key: "k", Value: value})
		require.True(r, bytes.Equal(value, r.entries("parked", "k")[0]), "%d bytes", size)
		require.True(r, string(value) == r.namespace(r.subscriber, "parked", 1)["k"], "%d bytes", size)
	}
}
