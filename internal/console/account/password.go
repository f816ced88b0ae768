package account

import (
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	rounds = 600_000

	minPassword = 12   // characters
	maxPassword = 1024 // bytes
)

// NewPassword returns a random password of 100 bits.
func NewPassword() string { return strings.ToLower(rand.Text()[:20]) }

// hashing lets one password be hashed at a time, so that a flood of guesses cannot take the processor from the sync.
var hashing = make(chan struct{}, 1)

func derive(ctx context.Context, password, salt string, rounds int) (string, error) {
	select {
	case hashing <- struct{}{}:
		defer func() { <-hashing }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	key, err := pbkdf2.Key(sha256.New, password, []byte(salt), rounds, sha256.Size)
	return fmt.Sprintf("pbkdf2-sha256$%d$%s$%x", rounds, salt, key), err
}

func hash(ctx context.Context, password string) (string, error) {
	if utf8.RuneCountInString(password) < minPassword || len(password) > maxPassword {
		return "", ErrWeak
	}
	return derive(ctx, password, rand.Text(), rounds)
}

// matches reports whether a password has the given hash. A malformed hash matches nothing.
func matches(ctx context.Context, password, hash string) (bool, error) {
	parts := strings.Split(hash, "$")
	if len(parts) != 4 {
		return false, nil
	}
	n, _ := strconv.Atoi(parts[1]) // a malformed count becomes zero, which derives a different hash
	derived, err := derive(ctx, password, parts[2], n)
	if err != nil {
		return false, err
	}
	return subtle.ConstantTimeCompare([]byte(derived), []byte(hash)) == 1, nil
}
