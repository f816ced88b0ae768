package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Secret is text that must not be printed. Convert it to a string to use it.
type Secret string

// String hides the secret from fmt and from logs.
func (Secret) String() string { return "xxxxx" }

// Hash returns the form in which a revision keeps a grant's token.
func (s Secret) Hash() Secret {
	sum := sha256.Sum256([]byte(s))
	return Secret("sha256:" + hex.EncodeToString(sum[:]))
}

// URL is a server's address, perhaps with a password. Convert it to a string to connect.
type URL string

// String returns the URL without its password, and without its query and a webhook's path, which may hold a secret too.
func (u URL) String() string {
	parsed, err := url.Parse(string(u))
	if err == nil && strings.HasPrefix(parsed.Scheme, "webhook+") {
		return parsed.Scheme + "://" + parsed.Host
	}
	return u.address()
}

// address returns the URL without its password and its query.
func (u URL) address() string {
	parsed, err := url.Parse(string(u))
	if err != nil {
		return "(a malformed URL)"
	}
	if parsed.User != nil {
		parsed.User = url.User(parsed.User.Username())
	}
	parsed.RawQuery = ""
	parsed.Fragment = ""
	return parsed.String()
}

// Scheme returns what stands before "://", with "postgresql" as "postgres" and "mariadb" as "mysql".
func (u URL) Scheme() string {
	scheme, _, _ := strings.Cut(string(u), "://")
	switch scheme {
	case "postgresql":
		return "postgres"
	case "mariadb":
		return "mysql"
	}
	return scheme
}

// SameDatabase reports whether two URLs name the same server and the same database.
func (u URL) SameDatabase(other URL) bool {
	a, errA := url.Parse(string(u))
	b, errB := url.Parse(string(other))
	if errA != nil || errB != nil || a.Host == "" || a.Path == "" {
		return false
	}
	return u.Scheme() == other.Scheme() && a.Host == b.Host && a.Path == b.Path
}

// Duration is a span of time written as "90s", "12h" or "7d".
type Duration time.Duration

var days = regexp.MustCompile(`^(\d{1,5})d$`)

// UnmarshalText adds days to the units of time.ParseDuration.
func (d *Duration) UnmarshalText(text []byte) error {
	if m := days.FindSubmatch(text); m != nil {
		n, err := strconv.Atoi(string(m[1]))
		*d = Duration(time.Duration(n) * 24 * time.Hour)
		return err
	}
	span, err := time.ParseDuration(string(text))
	if err != nil || span < 0 {
		return errors.New("not a span of time; write it as 90s, 12h or 7d")
	}
	*d = Duration(span)
	return nil
}

// MarshalText reverses UnmarshalText.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d Duration) String() string {
	if day := Duration(24 * time.Hour); d >= day && d%day == 0 {
		return strconv.Itoa(int(d/day)) + "d"
	}
	return time.Duration(d).String()
}
