package keyfile

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
)

var (
	kem  = hpke.DHKEM(ecdh.X25519())
	info = []byte("tidings envelope 1")
)

// ErrNotReader says that an envelope was made for other keys.
var ErrNotReader = errors.New("encrypted for other keys")

// Envelope is text under a random AES-256-GCM key, which HPKE (RFC 9180) wraps for each reader.
// Wrapping needs only a reader's public key, so a machine can write for others whose keys it lacks.
type Envelope struct {
	Readers    []Reader `json:"readers"`
	Ciphertext []byte   `json:"ciphertext"`
}

// Reader is a key that opens an envelope.
type Reader struct {
	PublicKey  []byte `json:"public_key"`
	WrappedKey []byte `json:"wrapped_key"`
}

// Encrypt makes an envelope for this key, and for the readers of an earlier one.
func (k Key) Encrypt(text []byte, others []Reader) (Envelope, error) {
	own := k.private.PublicKey().Bytes()
	e := Envelope{Readers: []Reader{{PublicKey: own}}}
	for _, other := range others {
		if !bytes.Equal(other.PublicKey, own) {
			e.Readers = append(e.Readers, Reader{PublicKey: other.PublicKey})
		}
	}
	dataKey := make([]byte, 32)
	_, _ = rand.Read(dataKey) // never fails
	for i, r := range e.Readers {
		public, err := kem.NewPublicKey(r.PublicKey)
		if err != nil {
			return Envelope{}, err
		}
		e.Readers[i].WrappedKey, err = hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), info, dataKey)
		if err != nil {
			return Envelope{}, err
		}
	}
	aead, err := newAEAD(dataKey)
	if err != nil {
		return Envelope{}, err
	}
	e.Ciphertext = aead.Seal(nil, nil, text, e.publicKeys())
	return e, nil
}

// Decrypt returns an envelope's text, or ErrNotReader. It fails if the text or the list of readers was altered.
func (k Key) Decrypt(e Envelope) ([]byte, error) {
	own := k.private.PublicKey().Bytes()
	i := slices.IndexFunc(e.Readers, func(r Reader) bool { return bytes.Equal(r.PublicKey, own) })
	if i < 0 {
		return nil, ErrNotReader
	}
	dataKey, err := hpke.Open(k.private, hpke.HKDFSHA256(), hpke.AES256GCM(), info, e.Readers[i].WrappedKey)
	if err != nil {
		return nil, fmt.Errorf("unwrapping its key: %w", err)
	}
	aead, err := newAEAD(dataKey)
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, e.Ciphertext, e.publicKeys())
}

func (e Envelope) publicKeys() []byte {
	var all []byte
	for _, r := range e.Readers {
		all = append(all, r.PublicKey...)
	}
	return all
}

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
