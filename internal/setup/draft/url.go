package draft

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/tidings/tidings/internal/config"
)

// checkURLs refuses URLs that cannot be used. Its errors quote no URL, since the password of a malformed one cannot be hidden.
func checkURLs(from, to config.URL) error {
	switch scheme := from.Scheme(); {
	case scheme == "oracle":
		return errors.New("a source in Oracle is not supported; use PostgreSQL, MySQL or MariaDB")
	case scheme != "postgres" && scheme != "mysql":
		return errors.New("the source needs a URL that starts with postgres:// or mysql://, such as postgres://user@host/database")
	case to == "":
		return wellFormed("source", from)
	case to.Scheme() == "oracle":
		return errors.New("a target in Oracle is not supported; use PostgreSQL, MySQL, MariaDB, SQLite, Redis or a search index")
	}
	if err := errors.Join(wellFormed("source", from), wellFormed("target", to)); err != nil {
		return err
	}
	if from.SameDatabase(to) {
		return errors.New("the target is the source, so the rules would write each table to itself; name another database")
	}
	return nil
}

func wellFormed(role string, address config.URL) error {
	u, err := url.Parse(string(address))
	if err != nil || !strings.Contains(string(address), "://") || u.Fragment != "" || hasUnescapedPassword(u) {
		return fmt.Errorf("the %s is not a valid URL; write scheme://user@host/database, "+
			"and percent-escape characters such as # / ? and %% in a password", role)
	}
	return nil
}

// hasUnescapedPassword reports whether a / or ? in the password has pushed the @ into the path or the query.
func hasUnescapedPassword(u *url.URL) bool {
	if u.Scheme == "sqlite" {
		return false
	}
	return strings.Contains(u.EscapedPath(), "@") || u.User == nil && u.Path == "" && strings.Contains(u.RawQuery, "@")
}

var secretParameter = regexp.MustCompile(`(?i)\b(\w*(?:pass|secret|token|api_?key)\w*)=[^&]*`)

// withVariables returns a checked URL as a config's value, with a variable in place of each secret,
// and the names of those variables.
func withVariables(address config.URL, role string) (value string, variables []string) {
	use := func(name string) string {
		variables = append(variables, strings.ToUpper(role+"_"+name))
		return "${" + variables[len(variables)-1] + "}"
	}
	if strings.HasPrefix(address.Scheme(), "webhook") { // its path is often the secret
		value = use("url")
		return value, variables
	}
	value, query, hasQuery := strings.Cut(escape(string(address)), "?")
	u, _ := url.Parse(string(address))
	if _, has := u.User.Password(); has {
		scheme, rest, _ := strings.Cut(value, "://")
		user, _, _ := strings.Cut(rest, ":")
		value = scheme + "://" + user + ":" + use("password") + rest[strings.LastIndex(rest, "@"):]
	}
	if hasQuery {
		value += "?" + secretParameter.ReplaceAllStringFunc(query, func(pair string) string {
			name, _, _ := strings.Cut(pair, "=")
			return name + "=" + use(name)
		})
	}
	return value, variables
}
