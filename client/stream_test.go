package client_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func parted(packets []hub.Packet) (messages, markers []hub.Packet) {
	i := slices.IndexFunc(packets, func(p hub.Packet) bool { return p.Retained })
	return slices.Clone(packets[:i]), packets[i:]
}

func TestWholeBatchesNeedNoFeed(t *testing.T) {
	bothWays(t, func(t *testing.T, h *feedtest.Hub) {
		f := follow(t, h, "d07")
		h.Send(h.Commit(pupils(1, 120, "07") + pupils(1001, 1002, "08") + pupils(1003, 1003, "070"))...)
		assert.Zero(t, f.expect(1, 120))

		h.Send(h.Commit(pupils(1004, 1004, "08"))...)
		h.Send(h.Commit(pupils(121, 121, "07"))...)
		assert.Zero(t, f.expect(121, 121), "past a neighbour's batch")

		packets := h.Commit(pupils(122, 300, "07"))
		messages, markers := parted(packets)
		slices.Reverse(messages)
		h.Send(slices.Concat(messages, messages, markers)...)
		assert.Zero(t, f.expect(122, 300), "reordered and doubled")

		h.Send(packets...)
		h.Send(h.Commit(pupils(301, 301, "07"))...)
		assert.Zero(t, f.expect(301, 301), "after a batch that came again")
		assert.Zero(t, f.skipped.Load(), "neighbours are not foreign")
	})
}

func TestGapsAreRepaired(t *testing.T) {
	bothWays(t, func(t *testing.T, h *feedtest.Hub) {
		f := follow(t, h, "d07")
		h.Send(h.Commit(pupils(1, 120, "07"))[1:]...)
		assert.Positive(t, f.expect(1, 120), "a lost message")

		h.Commit(pupils(121, 121, "07"))
		h.Send(h.Commit(pupils(122, 122, "07"))...)
		assert.Positive(t, f.expect(121, 122), "a lost batch")

		early, late := h.Commit(pupils(123, 123, "07")), h.Commit(pupils(124, 124, "07"))
		h.Send(slices.Concat(late, early)...)
		f.expect(123, 124)

		h.Commit(pupils(125, 125, "07"))
		assert.Equal(t, []string{"125"}, f.next(0), "a lost last marker")
	})
}

func TestDamagedMessagesAreCounted(t *testing.T) {
	bothWays(t, func(t *testing.T, h *feedtest.Hub) {
		f := follow(t, h, "d07")
		for i, damage := range []func([]byte) []byte{
			func(p []byte) []byte { return p[:len(p)-9] },
			func([]byte) []byte { return nil },
			func(p []byte) []byte {
				return slices.Concat(p[:1], bytes.Repeat([]byte(" "), wire.MaxMessageBytes), p[1:])
			},
			func(p []byte) []byte { return bytes.Replace(p, []byte(`"hub":"h`), []byte(`"hub":"x`), 1) },
			func(p []byte) []byte { return bytes.Replace(p, []byte(`"v":1`), []byte(`"v":2`), 1) },
		} {
			packets := h.Commit(pupils(i, i, "07"))
			packets[0].Payload = damage(packets[0].Payload)
			h.Send(packets...)
			testenv.Until(t, "the count", func() bool { return f.skipped.Load() == int64(i+1) })
			assert.Positive(t, f.expect(i, i))
		}
	})
}

func TestLargeRecordsArrive(t *testing.T) {
	bothWays(t, func(t *testing.T, h *feedtest.Hub) {
		f := follow(t, h, "d07")
		const noise = `(SELECT string_agg(chr(35 + (random() * 91)::int), '') FROM generate_series(1, 90000))`
		for id, name := range []string{`repeat('a', 90000)`, noise, `repeat('a', 300000)`} {
			packets := h.Commit(pupils(id, id, "07") + `UPDATE pupil SET name = ` + name + ` WHERE name = 'Plainname'`)
			for _, p := range packets {
				require.LessOrEqual(t, len(p.Payload), wire.MaxMessageBytes)
			}
			h.Send(packets...)
			if requests := f.expect(id, id); id == 0 {
				assert.Zero(t, requests, "it fits when compressed")
			}
		}
		assert.Zero(t, f.skipped.Load())
	})
}

func TestTopicsMayChange(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	f := follow(t, h, "d07")
	for i, change := range []func(){
		func() { h.Prefix += "moved/" },
		func() { h.Secret = feedtest.Secret },
		func() { h.Secret = "" },
	} {
		change()
		h.Apply()
		h.Send(h.Commit(pupils(2*i, 2*i, "07"))...)
		require.Len(t, f.next(0), 1)
		f.settle(int64(i + 2))
		h.Send(h.Commit(pupils(2*i+1, 2*i+1, "07"))...)
		f.expect(2*i+1, 2*i+1) // the retained marker may cause a read
		h.Send(h.Commit(pupils(100+i, 100+i, "07"))...)
		f.expect(100+i, 100+i) // and only the new topics end this wait
	}
}

func TestAnAddedEntityIsNotPassedOver(t *testing.T) {
	bothWays(t, func(t *testing.T, h *feedtest.Hub) {
		f := follow(t, h, "d07")
		h.Entities = []string{"room: {table: room, scope: [city, district]}"}
		h.Apply()
		h.Send(h.Commit(`INSERT INTO room VALUES (1, '5101', '07', 'Hall')`)...)
		f.expect(1, 1)
	})
}

func TestAGrantLogsInWithItsNameAndToken(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, "", "d07: scope: 5101/07")
	broker := testenv.PrivateBroker(t, localserver.MosquittoOptions{Passwords: map[string]string{"d07": feedtest.Token("d07")}})
	for user, admitted := range map[string]bool{"": true, "other": false} {
		states := make(chan error, 100)
		s, err := client.Open(t.Context(), client.Options{
			Feed: h.As("d07"), Broker: &client.Broker{URL: string(broker.URL()), Username: user},
			OnBroker: func(err error) { states <- err },
		})
		require.NoError(t, err)
		assert.Equal(t, admitted, <-states == nil, "as user %q", user)
		s.Close()
	}
}
