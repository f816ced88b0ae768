package client_test

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/seal"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func keysOfGrant(t *testing.T, h *feedtest.Hub, grant string) wire.Keys {
	about, err := h.As(grant).Hub(t.Context())
	require.NoError(t, err)
	return *about.Keys
}

// cipherByTheBook derives a message's cipher as docs/protocol.md says, without package seal.
func cipherByTheBook(t *testing.T, key []byte, levels ...string) cipher.AEAD {
	for _, level := range levels {
		key, _ = hkdf.Expand(sha256.New, key, "level:"+level, 32)
	}
	key, _ = hkdf.Expand(sha256.New, key, "message", 32)
	block, err := aes.NewCipher(key)
	require.NoError(t, err)
	aead, err := cipher.NewGCM(block)
	require.NoError(t, err)
	return aead
}

func unwrap(t *testing.T, payload []byte) (header, nonce, sealed []byte) {
	var envelope struct {
		Sealed []byte `json:"sealed"`
	}
	require.NoError(t, json.Unmarshal(payload, &envelope))
	header, _, _ = bytes.Cut(payload, []byte(`,"sealed":"`))
	return header, envelope.Sealed[:12], envelope.Sealed[12:]
}

func TestWhoCanOpenAMessage(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, feedtest.Secret, "all:", "city: scope: '5101'", "d07: scope: 5101/07", "school: scope: 5101/07/101",
		"d08: scope: 5101/08", "classes: scope: 5101/07, entities: [class]")
	opens := func(p hub.Packet, key []byte, levels ...string) bool {
		header, nonce, sealed := unwrap(t, p.Payload)
		entries, err := cipherByTheBook(t, key, levels...).Open(nil, nonce, sealed, header)
		return err == nil && bytes.Contains(entries, []byte("Plainname"))
	}
	p := h.Commit(pupils(1, 1, "07"))[0]
	assert.Equal(t, h.Prefix+"pupil/5101", p.Topic)
	assert.NotContains(t, string(p.Payload), "Plainname")
	assert.Contains(t, string(p.Payload), `"scope":"5101/07/101"`)

	levels, d07 := []string{"5101", "07", "101"}, keysOfGrant(t, h, "d07").Entities["pupil"]
	for depth, grant := range []string{"all", "city", "d07", "school"} {
		assert.True(t, opens(p, keysOfGrant(t, h, grant).Entities["pupil"], levels[depth:]...), grant)
	}
	assert.False(t, opens(p, keysOfGrant(t, h, "d08").Entities["pupil"], "101"), "a sibling")
	classes := keysOfGrant(t, h, "classes").Entities
	assert.Len(t, classes, 1)
	assert.False(t, opens(p, classes["class"], "101"), "another entity's key")

	h.Grants = slices.Delete(h.Grants, 2, 3)
	h.Apply()
	p = h.Commit(pupils(2, 2, "07"))[0]
	assert.False(t, opens(p, d07, "101"), "a revoked grant")
	assert.True(t, opens(p, keysOfGrant(t, h, "school").Entities["pupil"]))
	_, err := h.As("d07").Hub(t.Context())
	assert.ErrorIs(t, err, wire.ErrUnauthorized)
}

func TestKeysRotateWithoutLoss(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, feedtest.Secret, "d07: scope: 5101/07", "d08: scope: 5101/08")
	f := follow(t, h, "d07")
	for i, rotate := range []func(){func() { h.Secret += "2" }, func() { h.Grants = h.Grants[:1] }} {
		before := keysOfGrant(t, h, "d07").Generation
		rotate()
		h.Apply()
		require.NotEqual(t, before, keysOfGrant(t, h, "d07").Generation)
		h.Send(h.Commit(pupils(2*i, 2*i, "07"))...)
		assert.Positive(t, f.expect(2*i, 2*i))
		f.settle(1)
		h.Send(h.Commit(pupils(2*i+1, 2*i+1, "07"))...)
		assert.Zero(t, f.expect(2*i+1, 2*i+1), "the new keys are in use")
	}
	assert.Zero(t, f.skipped.Load())
	assert.EqualValues(t, 1, f.joined.Load(), "on the same connection")
}

func TestForgeriesMoveNoCursor(t *testing.T) {
	t.Parallel()
	h := feedtest.New(t, engines, feedtest.Secret, "d07: scope: 5101/07", "city: scope: '5101'")
	f := follow(t, h, "d07")
	topic := wire.Topics{Prefix: h.Prefix, Hub: h.Revision.Hub.Name}.Marker("5101/07")
	markerOf := func(packets []hub.Packet) []byte {
		return packets[slices.IndexFunc(packets, func(p hub.Packet) bool { return p.Topic == topic })].Payload
	}

	// Each says that the batch has nothing for the district.
	for i, forge := range []func([]byte) []byte{
		func(p []byte) []byte { return bytes.Replace(p, []byte(`{"pupil":1}`), []byte(`{}`), 1) },
		func(p []byte) []byte {
			signed, _, _ := bytes.Cut(bytes.Replace(p, []byte(`{"pupil":1}`), []byte(`{}`), 1), []byte(`,"signature"`))
			return append(signed, '}')
		},
	} {
		h.Send(hub.Packet{Topic: topic, Payload: forge(markerOf(h.Commit(pupils(i, i, "07"))))})
		testenv.Until(t, "the count", func() bool { return f.skipped.Load() == int64(i+1) })
		f.expect(i, i)
	}

	packets := h.Commit(pupils(2, 2, "07"))
	m, err := wire.ParseMarker(markerOf(packets))
	require.NoError(t, err)
	m.Messages = nil
	forged, err := seal.NewSealer([]byte("another secret, of the same size"), nil).Sign(m)
	require.NoError(t, err)
	h.Send(hub.Packet{Topic: topic, Payload: forged})
	f.expect(2, 2)

	// The city can open the district's messages, and so can make one.
	packets = h.Commit(pupils(3, 3, "07"))
	header, nonce, sealed := unwrap(t, packets[0].Payload)
	aead := cipherByTheBook(t, keysOfGrant(t, h, "city").Entities["pupil"], "07", "101")
	entries, err := aead.Open(nil, nonce, sealed, header)
	require.NoError(t, err)
	sealed = aead.Seal(slices.Clone(nonce), nonce, bytes.Replace(entries, []byte(`["3"]`), []byte(`["666"]`), 1), header)
	packets[0].Payload = []byte(string(header) + `,"sealed":"` + base64.StdEncoding.EncodeToString(sealed) + `"}`)
	h.Send(packets...)
	assert.Positive(t, f.expect(3, 3))

	before := f.skipped.Load()
	h.Send(hub.Packet{Topic: packets[0].Topic,
		Payload: bytes.Replace(packets[0].Payload, []byte(`"generation":"`), []byte(`"generation":"0`), 1)})
	testenv.Until(t, "the count of a message with unknown keys",
		func() bool { return f.next(time.Second) == nil && f.skipped.Load() == before+1 })
}
