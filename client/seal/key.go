// Package seal encrypts messages and signs markers, for brokers that cannot keep subscribers apart.
//
// Each entity has a tree of keys that follows the scopes. A message is encrypted once, under its own
// scope's key, which the holder of any key above can derive and nobody beside or below can. Whoever
// can open a message could also make one, so markers carry the hub's signature and the messages' digests.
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

// The members that end a sealed message and a signed marker. What precedes them is authenticated.
const (
	sealedMember    = `,"sealed":"`
	signatureMember = `,"signature":"`
	ending          = `"}`
)

func derive(key []byte, info string) []byte {
	derived, _ := hkdf.Expand(sha256.New, key, info, keyBytes) // fails only for other lengths
	return derived
}

// descend turns the key of one scope into that of a scope which it contains.
func descend(key []byte, from, to wire.Scope) []byte {
	if from == to {
		return key
	}
	for level := range strings.SplitSeq(strings.TrimPrefix(string(to[len(from):]), "/"), "/") {
		key = derive(key, "level:"+level)
	}
	return key
}

func cipherOf(scopeKey []byte) cipher.AEAD {
	block, _ := aes.NewCipher(derive(scopeKey, "message")) // the length is AES-256's
	aead, _ := cipher.NewGCMWithRandomNonce(block)         // and the block is AES's
	return aead
}

// Sum is the SHA-256 of one sealed payload.
type Sum = [sha256.Size]byte

// Digest returns what a marker says of one entity's messages, given their sums in the order of their parts.
func Digest(sums []Sum) []byte {
	digest := sha256.New()
	for i := range sums {
		digest.Write(sums[i][:])
	}
	return digest.Sum(nil)
}
