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

func (u URL) shown() string {
	if holdsSecret(reflect.ValueOf(u)) {
		return u.String() + " " + Kept
	}
	return string(u)
}

// typedSubscriber puts back the secrets that are kept, each only if it would go where it went before.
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
	if *s == Kept && v.require(sameAddress && old != "", path, "a secret is kept only while its address stays the same; type it again") {
		*s = old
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
	if !v.require(!strings.Contains(string(*u), Kept), path, "a secret is kept only while its address stays the same; type the whole URL again") ||
		!v.require(!variable.MatchString(string(*u)), path, "variables work only in files; type the value itself") ||
		!v.require(u.Scheme() != "sqlite", path, "a SQLite target is a file on the server, so only a config file can name one; use tidings apply") ||
		u.Scheme() != "postgres" {
		return
	}
	parsed, err := url.Parse(string(*u))
	if err != nil {
		return // validate says so
	}
	// The driver fills in what a URL lacks from PG* variables and ~/.pgpass.
	password, _ := parsed.User.Password()
	v.require(parsed.User.Username() != "" && password != "" && parsed.Hostname() != "" && !strings.ContainsAny(parsed.Host, "/,") && len(parsed.Path) > 1,
		path, "must be whole: postgres://user:password@host/database, with any password if the server asks for none")
	query, err := url.ParseQuery(parsed.RawQuery)
	v.require(err == nil, path, "has a malformed query; percent-escape its special characters")
	for _, name := range slices.Sorted(maps.Keys(query)) {
		v.require(slices.Contains(typedParameters, name), path, "only a config file can set %q; here the parameters are %s", name, strings.Join(typedParameters, ", "))
	}
}

// renewSecrets takes today's secrets for the addresses that are today's.
func (s *Subscriber) renewSecrets(today Subscriber) {
	if s.Feed.String() == today.Feed.String() {
		s.Feed, s.Token = today.Feed, today.Token
	}
	if s.Target.address() != today.Target.address() {
		return
	}
	if s.Target = today.Target; s.Webhook != nil && today.Webhook != nil {
		s.Webhook = new(*s.Webhook)
		s.Webhook.Secret, s.Webhook.OldSecret = today.Webhook.Secret, today.Webhook.OldSecret
	}
}
