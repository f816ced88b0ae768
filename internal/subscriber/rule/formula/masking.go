package formula

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidings/tidings/client/wire"
)

const (
	keyedHash   = "hmac"
	minKeyBytes = 16
)

var maskingFunctions = map[string]function{
	"mask": {params: kinds{wire.Text, wire.Decimal, wire.Decimal}, defaults: []string{"0", "0"}, returns: wire.Text, run: mask},
	"sha256": unaryText(content, func(s string) string {
		sum := sha256.Sum256([]byte(s))
		return hex.EncodeToString(sum[:])
	}),
	keyedHash: {params: kinds{content, literal}, returns: wire.Text, prepare: func(literals []string) (body, error) {
		key := []byte(literals[0])
		if strings.Contains(literals[0], "${") {
			return nil, errors.New("has a variable's name for a key; put the rule in a config file, where variables are expanded")
		}
		if len(key) < minKeyBytes {
			return nil, fmt.Errorf("needs a key of at least %d characters; make one with: openssl rand -hex 24", minKeyBytes)
		}
		return func(a []string) (string, error) {
			mac := hmac.New(sha256.New, key)
			mac.Write([]byte(a[0]))
			return hex.EncodeToString(mac.Sum(nil)), nil
		}, nil
	}},
}

// mask keeps the first and the last characters. A text so short that this would show all of it is
// hidden entirely.
func mask(a []string) (string, error) {
	first, errF := parseCount(a[1])
	last, errL := parseCount(a[2])
	if err := cmp.Or(errF, errL); err != nil || first < 0 || last < 0 {
		return "", cmp.Or(err, errors.New("mask takes no negative length"))
	}
	s, length := a[0], utf8.RuneCountInString(a[0])
	if first+last >= length {
		first = 0
		last = 0
	}
	return s[:offset(s, first)] + strings.Repeat("*", length-first-last) + s[offset(s, length-last):], nil
}
