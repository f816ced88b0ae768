package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"path/filepath"
)

// TLS says which servers a client trusts, and which certificate it presents to a server that asks. Its files are PEM.
type TLS struct {
	CA string `json:"ca"` // trusted in place of the system's authorities
	Certificate
	ServerName string `json:"server_name"` // when the certificate does not name the address's host
}

// Certificate names a chain and its private key. They are read for each new connection, so a renewal
// needs no restart.
type Certificate struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

func (c Certificate) load() (*tls.Certificate, error) {
	chain, chainErr := ReadFile(c.Cert)
	key, keyErr := ReadFile(c.Key)
	pair, pairErr := tls.X509KeyPair(chain, key)
	if err := cmp.Or(chainErr, keyErr, pairErr); err != nil {
		return nil, fmt.Errorf(`%w; "cert" and "key" name the PEM files of a certificate and of its private key`, err)
	}
	return &pair, nil
}

// Server returns the settings of a listener.
func (c Certificate) Server() (*tls.Config, error) {
	_, err := c.load()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.load() }}, err
}

// Client returns the settings of a connection, and nil for nil. Load has checked the files; if the
// authority's has gone since, nobody is trusted.
func (t *TLS) Client() *tls.Config {
	if t == nil {
		return nil
	}
	c := &tls.Config{ServerName: t.ServerName}
	if t.CA != "" {
		c.RootCAs, _ = t.authorities()
	}
	if t.Cert != "" {
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return t.load() }
	}
	return c
}

func (t *TLS) authorities() (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	text, err := ReadFile(t.CA)
	if err != nil {
		return pool, err
	}
	if !pool.AppendCertsFromPEM(text) {
		return pool, fmt.Errorf("%s holds no certificate", t.CA)
	}
	return pool, nil
}

// Authorities reads the file that a URL names as ca=PATH.
func Authorities(path string) (*x509.CertPool, error) {
	pool, err := (&TLS{CA: path}).authorities()
	if err != nil {
		return nil, fmt.Errorf(`%w; "ca" names the authority's certificate, in PEM`, err)
	}
	return pool, nil
}

// tls checks the TLS settings, and makes their paths independent of the working folder.
func (v *validator) tls() {
	if c := v.ListenTLS; c != nil { // read only by the process that listens, as others may lack the right
		v.require(c.Cert != "" && c.Key != "", "listen_tls", `needs both "cert" and "key"`)
		v.resolveFile("listen_tls.cert", &c.Cert)
		v.resolveFile("listen_tls.key", &c.Key)
	}
	v.clientTLS("feed_tls", v.FeedTLS)
	v.clientTLS("temporal.tls", v.Temporal.TLS)
	if m := v.MQTT; m != nil {
		v.brokerTLS("mqtt", m.URL, m.TLS)
		if s := m.Subscribers; s != nil {
			url := m.URL
			if s.URL != "" {
				url = s.URL
				v.url("mqtt.subscribers.url", url, "tcp", "mqtt", "ssl", "tls", "mqtts", "ws", "wss")
			}
			v.brokerTLS("mqtt.subscribers", url, s.TLS)
		}
	}
}

func (v *validator) brokerTLS(path string, url URL, t *TLS) {
	plain := url.Scheme() == "tcp" || url.Scheme() == "mqtt" || url.Scheme() == "ws"
	v.require(t == nil || !plain, path+".tls", "has no effect on this URL; start it with mqtts:// or wss://")
	v.clientTLS(path+".tls", t)
}

func (v *validator) clientTLS(path string, t *TLS) {
	if t == nil {
		return
	}
	v.resolveFile(path+".ca", &t.CA)
	v.resolveFile(path+".cert", &t.Cert)
	v.resolveFile(path+".key", &t.Key)
	if t.CA != "" {
		_, err := t.authorities()
		v.require(err == nil, path+".ca", "%v; name the authority's certificate, in PEM", err)
	}
	if t.Certificate != (Certificate{}) {
		_, err := t.load()
		v.require(err == nil, path, "%v", err)
	}
}

// resolveFile makes a relative file name relative to the config file that has the key at path.
func (v *validator) resolveFile(path string, name *string) {
	if *name != "" && !filepath.IsAbs(*name) {
		*name = filepath.Join(filepath.Dir(v.places[path].file), *name)
	}
}
