//go:build unix

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// selfSigned returns a certificate for 127.0.0.1 that is its own authority.
func selfSigned(t *testing.T) *config.TLS {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}},
		IsCA: true, BasicConstraintsValid: true}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "both.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return &config.TLS{CA: path, Certificate: config.Certificate{Cert: path, Key: path}}
}

// behindTLS returns an address that leads to a server for clients that show the certificate.
func behindTLS(t *testing.T, pair *config.TLS, address string, protocols ...string) string {
	settings, err := pair.Server()
	require.NoError(t, err)
	settings.ClientAuth, settings.ClientCAs, settings.NextProtos = tls.RequireAndVerifyClientCert, pair.Client().RootCAs, protocols
	listener, err := tls.Listen("tcp", "127.0.0.1:0", settings)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			if inner, err := net.Dial("tcp", address); err == nil {
				go pipe(inner, outer)
				go pipe(outer, inner)
			}
		}
	}()
	return listener.Addr().String()
}

func TestSealedAndOverTLS(t *testing.T) {
	t.Parallel()
	const token = "d07-0123456789abcdef"
	source, target, pair := testenv.Postgres(t), testenv.Postgres(t), selfSigned(t)
	for _, db := range []*testenv.DB{source, target} {
		db.Exec(`CREATE TABLE pupil (id int PRIMARY KEY, city text, district text, name text)`)
	}
	target.Exec(`ALTER TABLE pupil ADD CHECK (name <> 'Refused')`)
	const settings = `
temporal: {address: "${TEMPORAL}", tls: {ca: "${CA}", cert: "${PEM}", key: "${PEM}"}}
mqtt: {url: "mqtts://${BROKER}", tls: {ca: "${CA}", cert: "${PEM}", key: "${PEM}"}}
listen_tls: {cert: "${PEM}", key: "${PEM}"}
feed_tls: {ca: "${CA}"}
`
	vars := []testsite.Option{
		testsite.Var("PEM", pair.Cert), testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", target.URL),
		testsite.Var("TOKEN", token),
		testsite.Var("TEMPORAL", behindTLS(t, pair, testenv.Temporal(t).Address, "h2")),
		testsite.Var("BROKER", behindTLS(t, pair, strings.TrimPrefix(string(testenv.Broker(t)), "tcp://"))),
	}
	hub := testsite.New(t, settings+`
hub:
  source: ${SOURCE}
  sealed: {secret: 0123456789abcdef0123456789abcdef}
  entities: {pupil: {table: pupil, scope: [city, district]}}
  grants: {d07: {token: "${TOKEN}", scope: 5101/07}}
`, append(vars, testsite.Var("CA", pair.CA))...)
	hub.Must("apply")
	hub.Spawn("run").AwaitLog("listening")

	const subscriber = settings + `
subscribers:
  far: {feed: "https://${UPSTREAM}", token: "${TOKEN}", target: "${TARGET}", rules: [{entity: pupil}]}
`
	vars = append(vars, testsite.Var("UPSTREAM", hub.Address))
	const publisher = `hub: {source: "${SOURCE}", entities: {pupil: {table: pupil}}}`
	distrustful := testsite.New(t, subscriber+publisher, append(vars, testsite.Var("CA", selfSigned(t).CA))...).Run("check")
	assert.NotZero(t, distrustful.Code)
	for _, server := range []string{"temporal", "broker", "feed"} {
		assert.Regexp(t, server+` \S+: .*x509`, distrustful.Output())
	}

	far := testsite.New(t, subscriber, append(vars, testsite.Var("CA", pair.CA))...)
	far.Must("apply")
	far.Spawn("run").AwaitLog("listening")
	process := client.HTTPFeed{URL: "https://" + far.Address, Token: token,
		Client: &http.Client{Transport: &http.Transport{TLSClientConfig: pair.Client()}}}
	source.Exec(`INSERT INTO pupil VALUES (1, '5101', '07', 'Ada'), (2, '5101', '08', 'Bo'), (3, '5101', '07', 'Refused')`)
	applied, err := process.Applied(t.Context(), "far")
	require.NoError(t, err)
	assert.Equal(t, 1, applied.Parked)
	assert.Equal(t, "1", target.Text(`SELECT id FROM pupil`))

	testenv.Until(t, "the hub to know its subscriber", func() bool {
		c := hub.Status().Consumers[0]
		return c.Name == "far" && c.State == status.Different && c.Parked == 1
	})
	assert.Contains(t, hub.Must("status"), "grant d07, consumer far: different")
	assert.Empty(t, far.Status().Subscribers[0].Stalls)
}
