package seal

import (
	"bytes"
	"compress/flate"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// Why a payload stays closed.
var (
	ErrDamaged    = errors.New("not sealed by the hub, or changed on the way")
	ErrNoKey      = errors.New("sealed for another scope or entity")
	ErrGeneration = errors.New("sealed with other keys; ask the hub for today's")
)

// Envelope is a sealed message, of which only the header has been read. Nothing in it is proven yet.
type Envelope struct {
	wire.Header
	Generation string `json:"generation"`
	Deflated   bool   `json:"deflated"`

	header, sealed []byte
}

// ParseEnvelope costs little, as most messages on a shared topic are for others.
func ParseEnvelope(payload []byte) (Envelope, error) {
	var e Envelope
	header, sealed, ok := split(payload, sealedMember)
	if !ok || json.Unmarshal(append(slices.Clip(header), '}'), &e) != nil {
		return Envelope{}, ErrDamaged
	}
	e.header, e.sealed = header, sealed
	return e, nil
}

// split parts a payload into what is authenticated and the base64 text of its last member.
func split(payload []byte, member string) (before, text []byte, ok bool) {
	before, text, found := bytes.Cut(payload, []byte(member))
	text, ended := bytes.CutSuffix(text, []byte(ending))
	return before, text, found && ended && len(payload) <= wire.MaxMessageBytes
}

// Opener is a consumer's side: a grant's scope and keys, as the feed tells them.
type Opener struct {
	Scope wire.Scope
	Keys  wire.Keys
}

// Open decrypts a message. Only a marker's digest proves that the hub made it.
func (o Opener) Open(e Envelope) (wire.Message, error) {
	key := o.Keys.Entities[e.Entity]
	switch {
	case len(key) != keyBytes || !o.Scope.Contains(e.Scope):
		return wire.Message{}, ErrNoKey
	case e.Generation != o.Keys.Generation:
		return wire.Message{}, ErrGeneration
	}
	entries, err := base64.StdEncoding.Strict().AppendDecode(nil, e.sealed)
	if err == nil {
		entries, err = cipherOf(descend(key, o.Scope, e.Scope)).Open(entries[:0], nil, entries, e.header)
	}
	if err == nil && e.Deflated {
		entries, err = io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(entries)), wire.MaxMessageBytes))
	}
	if err != nil {
		return wire.Message{}, ErrDamaged
	}
	header, _ := json.Marshal(e.Header) // it has been JSON before
	return wire.ParseMessage(slices.Concat(header[:len(header)-1], []byte(`,"entries":`), entries, []byte("}")))
}

// Verify returns a marker that the hub has signed.
func (o Opener) Verify(payload []byte) (wire.Marker, error) {
	signed, text, ok := split(payload, signatureMember)
	signature, err := base64.StdEncoding.Strict().AppendDecode(nil, text)
	if !ok || err != nil {
		return wire.Marker{}, ErrDamaged
	}
	m, err := wire.ParseMarker(append(slices.Clip(signed), '}'))
	switch {
	case err == nil && m.Generation != o.Keys.Generation:
		return wire.Marker{}, ErrGeneration
	case err != nil || len(o.Keys.Signer) != ed25519.PublicKeySize || !ed25519.Verify(o.Keys.Signer, signed, signature):
		return wire.Marker{}, ErrDamaged
	}
	return m, nil
}
