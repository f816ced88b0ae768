package mysqldb

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// selfSigned returns a file with a key and its certificate for 127.0.0.1, which the server's unprivileged user can read.
func selfSigned(t *testing.T) (path string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	file, err := os.CreateTemp("", "tidings-*.pem")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.Remove(file.Name())) })
	require.NoError(t, pem.Encode(file, &pem.Block{Type: "CERTIFICATE", Bytes: cert}))
	require.NoError(t, pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	require.NoError(t, file.Chmod(0o644))
	require.NoError(t, file.Close())
	return file.Name()
}

func TestURLNamesAnAuthority(t *testing.T) {
	t.Parallel()
	pair := selfSigned(t)
	s, err := localserver.StartMariaDB(t.Context(), localserver.Options{Settings: []string{"ssl_cert=" + pair, "ssl_key=" + pair}})
	testenv.Own(t, s, err)
	cipher := func(parameters string) (name string, err error) {
		db, err := Open(s.URL("mysql") + config.URL(parameters))
		if err != nil {
			return "", err
		}
		defer func() { _ = db.Close() }()
		err = db.QueryRowContext(t.Context(), "SHOW SESSION STATUS LIKE 'Ssl_cipher'").Scan(new(string), &name)
		return name, err
	}
	for _, parameters := range []string{"?ca=" + pair, "?tls=true&ca=" + pair} {
		name, err := cipher(parameters)
		require.NoError(t, err)
		assert.NotEmpty(t, name)
	}
	for parameters, want := range map[string]string{
		"?tls=true":                   "x509",
		"?ca=" + selfSigned(t):        "x509",
		"?tls=skip-verify&ca=" + pair: "has no effect",
		"?ca=" + pair + ".gone":       "no such file",
		"?ca=" + os.DevNull:           "holds no certificate",
		"?ca=/dev/zero":               "larger than 32 MiB",
	} {
		_, err := cipher(parameters)
		assert.ErrorContains(t, err, want, parameters)
	}
}
