package wizard

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidings/tidings/internal/config"
)

// TLS says how a connection is encrypted.
type TLS string

// The TLS modes.
const (
	TLSPreferred TLS = "preferred" // if the server offers it
	TLSRequired  TLS = "required"  // with any certificate
	TLSVerified  TLS = "verified"  // with a certificate that the machine trusts
	TLSOff       TLS = "off"
)

// engine is what a kind of database has in its URLs.
type engine struct {
	port         string
	tlsParameter string
	tlsValues    map[TLS]string
	tlsDefault   TLS
}

var knownEngines = map[string]engine{
	"postgres": {
		port: "5432", tlsParameter: "sslmode", tlsDefault: TLSPreferred,
		tlsValues: map[TLS]string{TLSPreferred: "prefer", TLSRequired: "require", TLSVerified: "verify-full", TLSOff: "disable"},
	},
	"mysql": {
		port: "3306", tlsParameter: "tls", tlsDefault: TLSOff,
		tlsValues: map[TLS]string{TLSPreferred: "preferred", TLSRequired: "skip-verify", TLSVerified: "true", TLSOff: "false"},
	},
}

// noPassword fills a PostgreSQL URL for a server that asks for none. Without it the driver would send the machine's own,
// from PGPASSWORD or ~/.pgpass.
const noPassword = "no-password"

// What can be wrong with a connection's fields.
var (
	ErrEngine      = errors.New("the engine or the TLS mode is unknown")
	ErrHost        = errors.New("the host is neither a name nor an IP address")
	ErrPort        = errors.New("the port is not a number from 1 to 65535")
	ErrIncomplete  = errors.New("the database or the user is missing")
	ErrRetype      = errors.New("a password is kept only for the same user, server and TLS mode")
	ErrFileSetting = errors.New("the connection has settings that only a config file can change")
)

// Connection is a SQL database's address in the fields of a form. It holds no password, so it may be shown.
type Connection struct {
	Engine, Host, Port, Database, User string
	TLS                                TLS
}

// HasFields reports whether a Connection can stand for a URL. Other engines' URLs are edited as YAML.
func HasFields(address config.URL) bool {
	_, known := knownEngines[address.Scheme()]
	return known
}

// ConnectionOf splits a URL into fields. For an empty or foreign one it returns the fields that a form starts with.
func ConnectionOf(address config.URL) Connection {
	u, err := url.Parse(string(address))
	if err != nil || !HasFields(address) {
		return Connection{Engine: "postgres", TLS: TLSPreferred}
	}
	e := knownEngines[address.Scheme()]
	c := Connection{
		Engine: address.Scheme(), Host: u.Hostname(), Port: cmp.Or(u.Port(), e.port),
		Database: strings.TrimPrefix(u.Path, "/"), User: u.User.Username(), TLS: e.tlsDefault,
	}
	for mode, value := range e.tlsValues {
		if u.Query().Get(e.tlsParameter) == value {
			c.TLS = mode
		}
	}
	return c
}

// HasPassword reports whether a URL holds a password.
func HasPassword(address config.URL) bool {
	password := passwordOf(address)
	return password != "" && password != noPassword
}

func passwordOf(address config.URL) config.Secret {
	u, err := url.Parse(string(address))
	if err != nil {
		return ""
	}
	password, _ := u.User.Password()
	return config.Secret(password)
}

// URL returns the address that replaces an old one, which may be empty. An empty password keeps the old one, but only for the
// same user, server and TLS mode, so that nobody can have a stored password sent elsewhere. The URL names no file, socket or
// second host, unless the old one did.
func (c Connection) URL(password config.Secret, old config.URL) (config.URL, error) {
	e, known := knownEngines[c.Engine]
	if !known || e.tlsValues[c.TLS] == "" {
		return "", ErrEngine
	}
	c.Port = cmp.Or(c.Port, e.port)
	c.Host = strings.TrimSuffix(strings.TrimPrefix(c.Host, "["), "]")
	if err := c.validate(); err != nil {
		return "", err
	}
	query := e.tlsParameter + "=" + e.tlsValues[c.TLS]
	was := ConnectionOf(old)
	if c == was && password == "" {
		return old, nil
	}
	was.Database = c.Database
	switch {
	case c == was: // the same login at the same server
		_, query, _ = strings.Cut(string(old), "?")
		password = cmp.Or(password, passwordOf(old))
	case hasFileSettings(old):
		return "", ErrFileSetting
	case password == "" && HasPassword(old):
		return "", ErrRetype
	}
	if c.Engine == "postgres" {
		password = cmp.Or(password, noPassword)
	}
	login := escape(c.User)
	if password != "" {
		login += ":" + escape(string(password))
	}
	address := c.Engine + "://" + login + "@" + net.JoinHostPort(c.Host, c.Port) + "/" + escape(c.Database) + "?" + query
	return config.URL(strings.TrimSuffix(address, "?")), nil
}

var hostName = regexp.MustCompile(`^\w[\w.-]{0,252}$`)

func (c Connection) validate() error {
	ip, err := netip.ParseAddr(c.Host)
	isIP := err == nil && ip.Zone() == ""
	if !isIP && !hostName.MatchString(c.Host) {
		return ErrHost
	}
	port, err := strconv.ParseUint(c.Port, 10, 16)
	if err != nil || port == 0 {
		return ErrPort
	}
	if strings.Trim(c.Database, "/") == "" || c.User == "" {
		return ErrIncomplete
	}
	return nil
}

// hasFileSettings reports whether a URL has a parameter that its fields would lose.
func hasFileSettings(address config.URL) bool {
	_, query, _ := strings.Cut(string(address), "?")
	e := knownEngines[address.Scheme()]
	return query != "" && query != e.tlsParameter+"="+e.tlsValues[ConnectionOf(address).TLS]
}

// escape percent-escapes all but letters, digits and the signs - _ . ~
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
