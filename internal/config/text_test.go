package config_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// certificateAndKey returns a self-signed certificate and its key, in PEM.
func certificateAndKey(t *testing.T) (certificate, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signed, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	require.NoError(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
}

func TestAFileSavedOnWindowsIsTheSame(t *testing.T) {
	certificate, key := certificateAndKey(t)
	for name, form := range map[string]encoding.Encoding{
		"UTF-8":    unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			saved := func(text string) string {
				encoded, err := form.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
				require.NoError(t, err)
				return encoded
			}
			require.Equal(t, mustLoad(t, base).Definitions, mustLoad(t, saved(base)).Definitions)
			for _, wrong := range []string{edit("code: 1", "code: x"), edit("code: 1", "code：1"), edit("id: id", "id: ! id")} {
				_, want := load(t, wrong)
				require.Error(t, want)
				_, err := load(t, saved(wrong))
				require.EqualError(t, err, want.Error())
			}
			mustLoad(t, base+"feed_tls: {ca: a.pem, cert: a.pem, key: a.key}", "a.pem", saved(certificate), "a.key", saved(key))
		})
	}
}

func TestAFileInAnotherEncodingNamesTheLine(t *testing.T) {
	_, err := load(t, edit("code: 1", "description: \xb3\xc9\xb6\xbc"))
	require.EqualError(t, err, "tidings.yaml:9: the text is in another encoding, such as GBK or ANSI; save it as UTF-8")
}
