package config

import (
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
)

// Kept stands in typed text for a secret that stays as it is.
const Kept = "(secret kept)"

// shown returns the URL as the console's editor shows it, with Kept in place of any secret.
func (u URL) shown() string {
	if holdsSecret(reflect.ValueOf(u)) {
		return u.String() + " " + Kept
	}
	return string(u)
}

// typedSubscriber replaces each Kept with the old secret, but only if the secret would be sent to the same address as before.
func (v *validator) typedSubscriber(s *Subscriber, old Subscriber) {
	path := "subscribers." + s.Name
	v.typedURL(path+".target", &s.Target, old.Target)
	v.typedURL(path+".feed", &s.Feed, old.Feed)
	v.typedSecret(path+".token", &s.Token, old.Token, s.Feed == old.Feed)
	if s.Webhook != nil {
		var was Webhook
		if old.Webhook != nil {
			was = *old.Webhook
		}
		v.typedSecret(path+".webhook.secret", &s.Webhook.Secret, was.Secret, s.Target == old.Target)
		v.typedSecret(path+".webhook.old_secret", &s.Webhook.OldSecret, was.OldSecret, s.Target == old.Target)
	}
}

func (v *validator) typedSecret(path string, s *Secret, old Secret, sameAddress bool) {
	if *s == Kept {
		canKeep := sameAddress && old != ""
		v.require(canKeep, path, "a secret is kept only while its address stays the same; type it again")
		if canKeep {
			*s = old
		}
	}
	v.require(*s == old || !variable.MatchString(string(*s)), path, "variables work only in files; type the value itself")
}

// typedParameters are those of PostgreSQL URLs that name no file, socket or service.
var typedParameters = []string{"sslmode", "connect_timeout", "pool_max_conns", "search_path"}

func (v *validator) typedURL(path string, u *URL, old URL) {
	if string(*u) == old.shown() {
		*u = old
		return
	}
	switch {
	case strings.Contains(string(*u), Kept):
		v.fail(path, "a secret is kept only while its address stays the same; type the whole URL again")
	case variable.MatchString(string(*u)):
		v.fail(path, "variables work only in files; type the value itself")
	case u.Scheme() == "sqlite":
		v.fail(path, "a SQLite target is a file on the server, so only a config file can name one; use tidings apply")
	case u.Scheme() == "postgres":
		v.typedPostgresURL(path, *u)
	}
}

// typedPostgresURL refuses a URL that would make the driver read the server's environment or files.
func (v *validator) typedPostgresURL(path string, u URL) {
	parsed, err := url.Parse(string(u))
	if err != nil {
		return // validate reports a malformed URL
	}
	// The driver fills in what a URL lacks from PG* variables and ~/.pgpass.
	password, _ := parsed.User.Password()
	hasLogin := parsed.User.Username() != "" && password != ""
	hasOneHost := parsed.Hostname() != "" && !strings.ContainsAny(parsed.Host, "/,")
	v.require(hasLogin && hasOneHost && len(parsed.Path) > 1, path,
		"must be whole: postgres://user:password@host/database, with any password if the server asks for none")
	query, err := url.ParseQuery(parsed.RawQuery)
	v.require(err == nil, path, "has a malformed query; percent-escape its special characters")
	for _, name := range slices.Sorted(maps.Keys(query)) {
		v.require(slices.Contains(typedParameters, name), path,
			"only a config file can set %q; here the parameters are %s", name, strings.Join(typedParameters, ", "))
	}
}

// renewSecrets copies the secrets of the current definition for each address that is the same in both.
func (s *Subscriber) renewSecrets(current Subscriber) {
	if s.Feed.String() == current.Feed.String() {
		s.Feed = current.Feed
		s.Token = current.Token
	}
	if s.Target.address() != current.Target.address() {
		return
	}
	s.Target = current.Target
	if s.Webhook != nil && current.Webhook != nil {
		s.Webhook = new(*s.Webhook)
		s.Webhook.Secret = current.Webhook.Secret
		s.Webhook.OldSecret = current.Webhook.OldSecret
	}
}
