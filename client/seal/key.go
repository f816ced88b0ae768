// Package seal encrypts messages and signs markers, for brokers that cannot keep subscribers apart.
//
// Each entity has a tree of keys that follows the scopes. A message is encrypted once, under its own
// scope's key. That key can be derived from the key of any scope above it, but not from a sibling's or a
// child's. Whoever can open a message could also forge one, so markers carry the hub's signature and
// the messages' digests.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"strings"

	"github.com/tidings/tidings/client/wire"
)

const keyBytes = 32

// The JSON members that end a sealed message and a signed marker. What precedes them is authenticated.
const (
	sealedMember    = `,"sealed":"`
	signatureMember = `,"signature":"`
	payloadEnd      = `"}`
)

func derive(key []byte, info string) []byte {
	derived, _ := hkdf.Expand(sha256.New, key, info, keyBytes) // fails only for other lengths
	return derived
}

// deriveScopeKey turns the key of one scope into that of a scope which it contains.
func deriveScopeKey(key []byte, from, to wire.Scope) []byte {
	if from == to {
		return key
	}
	for level := range strings.SplitSeq(strings.TrimPrefix(string(to[len(from):]), "/"), "/") {
		key = derive(key, "level:"+level)
	}
	return key
}

// messageKeyOf returns the key of one scope's messages. It opens no other scope's.
func messageKeyOf(scopeKey []byte) []byte { return derive(scopeKey, "message") }

func cipherOf(messageKey []byte) cipher.AEAD {
	block, _ := aes.NewCipher(messageKey)          // cannot fail: the key has AES-256's length
	aead, _ := cipher.NewGCMWithRandomNonce(block) // cannot fail for an AES block
	return aead
}

// Sum is the SHA-256 of one sealed payload.
type Sum = [sha256.Size]byte

// Digest returns a marker's digest of one entity's messages, given their sums in the order of their parts.
func Digest(sums []Sum) []byte {
	digest := sha256.New()
	for i := range sums {
		digest.Write(sums[i][:])
	}
	return digest.Sum(nil)
}
