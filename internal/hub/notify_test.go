package hub_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
)

func TestMarkersFollowTheirMessagesAndFormAChainInEachScope(t *testing.T) {
	t.Parallel()
	r := newRig(t, hub.DefaultLimits, schools, pupils, rooms)
	r.after("INSERT INTO pupil SELECT i, 'x', 'a', (i / 60)::text FROM generate_series(1, 61) i; INSERT INTO room VALUES (1, 'r')")
	r.after("INSERT INTO pupil VALUES (70, 'x', 'b')")
	r.after("DELETE FROM pupil WHERE id = 61")

	var got []string
	last, numbers := map[wire.Scope]string{}, map[int64]int{}
	for i, p := range r.broker.packets {
		if !p.Retained {
			continue
		}
		m, err := wire.ParseMarker(p.Payload)
		require.NoError(t, err)
		require.Equal(t, wire.Topics{Hub: "edu"}.Marker(m.Scope), p.Topic)
		require.Equal(t, last[m.Scope], m.Previous)
		for _, later := range r.broker.packets[i:] {
			if message, err := wire.ParseMessage(later.Payload); err == nil {
				require.Greater(t, message.Batch, m.Batch)
			}
		}
		last[m.Scope] = m.BatchID
		if numbers[m.Batch] == 0 {
			numbers[m.Batch] = len(numbers) + 1
		}
		got = append(got, fmt.Sprintf("%d %q %v", numbers[m.Batch], m.Scope, m.Messages))
	}
	require.Equal(t, []string{ // no grant covers b
		`1 "" map[pupil:3 room:1]`, `1 "a" map[pupil:3]`, `1 "a/0" map[pupil:2]`, `1 "a/1" map[pupil:1]`,
		`2 "" map[pupil:1]`,
		`3 "" map[pupil:1]`, `3 "a" map[pupil:1]`, `3 "a/1" map[pupil:1]`,
	}, got)
}

func TestWithTheBrokerDownNothingUnsentIsArchivedOrPruned(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools+"INSERT INTO room VALUES (9, 'r')", rooms)
	r.after("DELETE FROM room")
	sent, later := r.head().Batch, time.Now().Add(time.Hour)
	r.broker.down = true
	for i := range 5 {
		r.db.Exec(fmt.Sprintf("INSERT INTO room VALUES (%d, 'r')", i))
		number, _ := r.log()
		_, err := r.Publish(ctx, number)
		require.ErrorIs(t, err, errBrokerDown)
	}
	published, err := r.Publish(ctx, sent+1)
	require.NoError(t, err)
	require.True(t, published.HandedOver, "the oldest workflow stops waiting")
	r.db.Exec("INSERT INTO room VALUES (5, 'not scanned')")

	moved, err := r.MoveChanges(ctx, later)
	require.NoError(t, err)
	require.Equal(t, 1, moved)
	pruned, err := r.Prune(ctx, later)
	require.NoError(t, err)
	require.Equal(t, 1, pruned.Tombstones)
	require.Equal(t, sent, r.head().LogFrom)
	overdue, err := r.Overdue(ctx, -time.Hour)
	require.NoError(t, err)
	require.Equal(t, sent+5, overdue)

	r.broker.down = false
	require.Equal(t, []string{"insert room 0", "insert room 1", "insert room 2", "insert room 3", "insert room 4", "insert room 5"},
		r.after("SELECT"))
	moved, err = r.MoveChanges(ctx, later)
	require.NoError(t, err)
	require.Equal(t, 6, moved)
}

func TestReplaySendsTheSameMessagesAndNoMarker(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, rooms)
	r.after("INSERT INTO room VALUES (1, 'old')")
	number, original := r.head().Batch, r.broker.packets[0]
	r.after("UPDATE room SET name = 'new'")
	_, err := r.MoveChanges(ctx, time.Now().Add(time.Hour))
	require.NoError(t, err)

	r.broker.packets = nil
	_, err = r.Replay(ctx, number)
	require.NoError(t, err)
	require.Equal(t, []hub.Packet{original}, r.broker.packets)

	_, err = r.Replay(ctx, number+2)
	require.ErrorIs(t, err, hub.ErrNotInLog)
	_, err = r.Prune(ctx, time.Now().Add(time.Hour))
	require.NoError(t, err)
	_, err = r.Replay(ctx, number)
	require.ErrorIs(t, err, hub.ErrNotInLog)
}

func TestRVersionTurnsOddOnlyForWhatWasPublished(t *testing.T) {
	t.Parallel()
	def := pupils
	def.RVersion = "rversion"
	r := newRig(t, hub.DefaultLimits, schools, def)
	odd := func() string { return r.db.Text("SELECT id FROM pupil WHERE rversion % 2 = 1 ORDER BY id") }
	r.db.Exec("INSERT INTO pupil VALUES (1, 'an'), (2, 'changed'), (3, 'locked')")
	number, _ := r.log()
	_, err := r.MarkNotified(ctx, number)
	require.NoError(t, err)
	require.Empty(t, odd(), "the broker does not have the batch yet")

	r.db.Exec("UPDATE pupil SET name = 'bo' WHERE id = 2")
	holder := r.db.Session()
	holder.Exec("BEGIN; SELECT FROM pupil WHERE id = 3 FOR UPDATE")
	require.Equal(t, 1, r.finish(number).Locked)
	require.Equal(t, "1", odd())

	holder.Exec("COMMIT")
	require.Equal(t, []string{"update pupil/a/1 2"}, r.after("SELECT"))
	require.NoError(t, r.Resync(ctx, nil))
	require.Empty(t, r.after("SELECT"), "turning odd is no change")
	require.Equal(t, "1\n2\n3", odd())
}
