package seal

import (
	"bytes"
	"compress/flate"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// Sealer is the hub's side of one generation of keys. It is safe for concurrent use.
type Sealer struct {
	root       []byte
	generation string
	signer     ed25519.PrivateKey
}

// NewSealer derives a generation from a hub's secret and a description of all who may hold its keys.
// So a grant only ever learns keys of generations that include it, whatever is revoked or restored.
func NewSealer(secret, holders []byte) *Sealer {
	root, _ := hkdf.Extract(sha256.New, secret, holders) // fails only for a short secret in FIPS mode
	return &Sealer{
		root:       root,
		generation: hex.EncodeToString(derive(root, "generation")[:8]),
		signer:     ed25519.NewKeyFromSeed(derive(root, "signer")),
	}
}

// Generation names the keys, without revealing them.
func (s *Sealer) Generation() string { return s.generation }

func (s *Sealer) key(entity string, scope wire.Scope) []byte {
	return deriveScopeKey(derive(s.root, "entity:"+entity), "", scope)
}

// Keys returns the keys that open some entities at and below a scope, and the shared ones in each scope above it.
func (s *Sealer) Keys(view wire.View, shared ...string) *wire.Keys {
	keys := &wire.Keys{Generation: s.generation, Signer: s.signer.Public().(ed25519.PublicKey), Entities: map[string][]byte{}}
	for _, entity := range view.Entities {
		keys.Entities[entity] = s.key(entity, view.Scope)
	}
	keys.Shared = map[string]map[wire.Scope][]byte{}
	for _, entity := range shared {
		keys.Shared[entity] = map[wire.Scope][]byte{}
		for _, ancestor := range view.Scope.Ancestors() {
			keys.Shared[entity][ancestor] = messageKeyOf(s.key(entity, ancestor))
		}
	}
	return keys
}

// Seal encrypts the entries of a JSON message, whose last member they must be. It reports false for one that
// would exceed wire.MaxMessageBytes even when compressed, which consumers must read from the feed.
func (s *Sealer) Seal(entity string, scope wire.Scope, message []byte) ([]byte, bool) {
	header, entries, found := bytes.Cut(bytes.TrimSuffix(message, []byte("}")), []byte(`,"entries":`))
	header = slices.Concat(header, []byte(`,"generation":"`+s.generation+`"`))
	aead := cipherOf(messageKeyOf(s.key(entity, scope)))
	size := func() int {
		return len(header) + len(sealedMember) + base64.StdEncoding.EncodedLen(len(entries)+aead.Overhead()) + len(payloadEnd)
	}
	if size() > wire.MaxMessageBytes {
		header = append(header, `,"deflated":true`...)
		entries = deflate(entries)
	}
	if !found || size() > wire.MaxMessageBytes {
		return nil, false
	}
	payload := append(append(make([]byte, 0, size()), header...), sealedMember...)
	return append(base64.StdEncoding.AppendEncode(payload, aead.Seal(nil, nil, entries, header)), payloadEnd...), true
}

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // a valid level
	return w
}}

func deflate(text []byte) []byte {
	var packed bytes.Buffer
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	w.Reset(&packed)
	_, _ = w.Write(text) // writing to a buffer cannot fail
	_ = w.Close()
	return packed.Bytes()
}

// Sign returns the payload of a marker that has its digests.
func (s *Sealer) Sign(m wire.Marker) ([]byte, error) {
	m.Generation = s.generation
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	text = text[:len(text)-1]
	signature := ed25519.Sign(s.signer, text)
	return append(base64.StdEncoding.AppendEncode(append(text, signatureMember...), signature), payloadEnd...), nil
}
