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

// The reasons why a payload cannot be opened.
var (
	ErrDamaged    = errors.New("not sealed by the hub, or changed on the way")
	ErrNoKey      = errors.New("sealed for another scope or entity")
	ErrGeneration = errors.New("sealed with other keys; ask the hub for today's")
)

// Envelope is a sealed message, of which only the header has been read. Nothing in it is authenticated yet.
type Envelope struct {
	wire.Header
	Generation string `json:"generation"`
	Deflated   bool   `json:"deflated"`

	header, sealed []byte
}

// ParseEnvelope reads only the header, which is cheap: most messages on a shared topic are for other consumers.
func ParseEnvelope(payload []byte) (Envelope, error) {
	var e Envelope
	header, sealed, ok := split(payload, sealedMember)
	if !ok {
		return Envelope{}, ErrDamaged
	}
	if err := json.Unmarshal(append(slices.Clip(header), '}'), &e); err != nil {
		return Envelope{}, ErrDamaged
	}
	e.header, e.sealed = header, sealed
	return e, nil
}

// split divides a payload into what is authenticated and the base64 text of its last member.
func split(payload []byte, member string) (before, text []byte, ok bool) {
	before, text, found := bytes.Cut(payload, []byte(member))
	text, ended := bytes.CutSuffix(text, []byte(payloadEnd))
	return before, text, found && ended && len(payload) <= wire.MaxMessageBytes
}

// Opener is a consumer's side: a grant's scope and keys, as the feed provides them.
type Opener struct {
	Scope wire.Scope
	Keys  wire.Keys
}

// Open decrypts a message. Only a marker's digest proves that the hub made it.
func (o Opener) Open(e Envelope) (wire.Message, error) {
	key := o.messageKey(e.Entity, e.Scope)
	switch {
	case len(key) != keyBytes:
		return wire.Message{}, ErrNoKey
	case e.Generation != o.Keys.Generation:
		return wire.Message{}, ErrGeneration
	}
	entries, err := e.decrypt(key)
	if err != nil {
		return wire.Message{}, ErrDamaged
	}
	header, _ := json.Marshal(e.Header) // cannot fail: it was parsed from JSON
	return wire.ParseMessage(slices.Concat(header[:len(header)-1], []byte(`,"entries":`), entries, []byte("}")))
}

// messageKey returns nil if the grant has no key for an entity's messages in a scope.
func (o Opener) messageKey(entity string, scope wire.Scope) []byte {
	if !o.Scope.Contains(scope) {
		return o.Keys.Shared[entity][scope]
	}
	key := o.Keys.Entities[entity]
	if len(key) != keyBytes {
		return nil
	}
	return messageKeyOf(deriveScopeKey(key, o.Scope, scope))
}

// decrypt returns the JSON text of the entries.
func (e Envelope) decrypt(messageKey []byte) ([]byte, error) {
	ciphertext, err := base64.StdEncoding.Strict().AppendDecode(nil, e.sealed)
	if err != nil {
		return nil, err
	}
	plaintext, err := cipherOf(messageKey).Open(ciphertext[:0], nil, ciphertext, e.header)
	if err != nil || !e.Deflated {
		return plaintext, err
	}
	return io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(plaintext)), wire.MaxMessageBytes))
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
	case err != nil:
		return wire.Marker{}, ErrDamaged
	case m.Generation != o.Keys.Generation:
		return wire.Marker{}, ErrGeneration
	case len(o.Keys.Signer) != ed25519.PublicKeySize || !ed25519.Verify(o.Keys.Signer, signed, signature):
		return wire.Marker{}, ErrDamaged
	}
	return m, nil
}
