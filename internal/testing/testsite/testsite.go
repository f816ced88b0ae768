// Package testsite lets a test use the built program as its user does: a config file, commands, and
// real processes, against the servers of package testenv.
//
//	func TestMain(m *testing.M) { testsite.Main(m) }
//
//	s := testsite.New(t, `
//	hub:
//	  source: ${SOURCE}
//	  entities: {seat: {table: seat}}
//	subscribers:
//	  copy:
//	    target: ${TARGET}
//	    rules: [{entity: seat}]
//	`, testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", target.URL))
//	p := s.Up()                  // tidings apply, then tidings run
//	source.Exec(`INSERT INTO seat VALUES (1, 'Ada')`)
//	s.Wait()                     // tidings wait
//	s.Must("verify")             // any command; Run also accepts a failure
//	p.Kill(); p.Restart()        // also Stop, Freeze, Thaw and Log
//
// The keys temporal.address, mqtt, listen, hub.name and hub.topic_prefix are filled in where the file leaves
// them out, so that parallel tests share one Temporal and one broker. Pass a config.URL by Var, since
// formatting one drops its password and its query. Every process ends with its test, and a failed test
// shows their logs.
//
// The program is built once for each test binary, unless $TIDINGS_BIN names it.
package testsite

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// Main runs a package's tests, ends the shared servers and exits. Call it from TestMain.
func Main(m *testing.M) { testenv.Main(m) }

// Site is one config file. The program sees the first four fields as ${HUB}, ${PREFIX}, ${LISTEN} and ${FEED}.
type Site struct {
	Hub     string // the hub's name
	Prefix  string // before every topic, with its final slash
	Address string // where "run" listens
	URL     string // http://Address

	Path     string // of the config file, in a folder of its own where commands run
	Temporal *localserver.Temporal
	Broker   config.URL // empty after NoBroker

	Runner
	noBroker bool
}

// Option changes a new site.
type Option func(*Site)

// Var sets an environment variable for the program, which the file can use as ${NAME}.
func Var[T ~string](name string, value T) Option {
	return func(s *Site) { s.env = append(s.env, name+"="+string(value)) }
}

// Temporal replaces the shared Temporal server.
func Temporal(temporal *localserver.Temporal) Option { return func(s *Site) { s.Temporal = temporal } }

// Broker replaces the shared broker.
func Broker(url config.URL) Option { return func(s *Site) { s.Broker = url } }

// CommandTimeout replaces the time that a command may take.
func CommandTimeout(d time.Duration) Option { return func(s *Site) { s.timeout = d } }

// NoBroker leaves the key mqtt out.
func NoBroker() Option { return func(s *Site) { s.noBroker = true } }

// New writes a config file, and runs nothing yet.
func New(t testing.TB, text string, options ...Option) *Site {
	t.Helper()
	name := "t" + strings.ToLower(rand.Text()[:10])
	s := &Site{Hub: name, Prefix: name + "/", Address: FreeAddress(t), Runner: NewRunner(t, Program(t))}
	s.Path = filepath.Join(s.Folder, "tidings.yaml")
	s.URL = "http://" + s.Address
	s.env = []string{"HUB=" + s.Hub, "PREFIX=" + s.Prefix, "LISTEN=" + s.Address, "FEED=" + s.URL}
	s.env = append(s.env, "GOGC=") // "make test" sets it, and the program would then not tune its own collector
	for _, option := range options {
		option(s)
	}
	if s.Temporal == nil {
		s.Temporal = testenv.Temporal(t)
	}
	if s.Broker == "" && !s.noBroker {
		s.Broker = testenv.Broker(t)
	}
	s.Rewrite(text)
	return s
}

// In returns the same site for a subtest, which then gets the failures and owns what it starts.
func (s *Site) In(t testing.TB) *Site {
	sub := *s
	sub.t = t
	return &sub
}

// Rewrite replaces the config file, and fills in the same keys as New. It does not apply it.
func (s *Site) Rewrite(text string) {
	s.t.Helper()
	var document yaml.Node
	require.NoError(s.t, yaml.Unmarshal([]byte(text), &document))
	root := &yaml.Node{Kind: yaml.MappingNode}
	if len(document.Content) > 0 {
		root = document.Content[0]
	}
	if hub := lookUp(root, "hub"); hub != nil {
		s.Hub = cmp.Or(literal(hub, "name"), s.Hub)
		s.Prefix = cmp.Or(literal(hub, "topic_prefix"), s.Prefix)
		s.fillIn(hub, "name", s.Hub)
		s.fillIn(hub, "topic_prefix", s.Prefix)
	}
	s.fillIn(root, "listen", s.Address)
	s.fillIn(root, "temporal", "{}")
	s.fillIn(lookUp(root, "temporal"), "address", s.Temporal.Address)
	if s.Broker != "" {
		s.fillIn(root, "mqtt", fmt.Sprintf("{url: %q}", string(s.Broker)))
	}
	filled, err := yaml.Marshal(root)
	require.NoError(s.t, err)
	require.NoError(s.t, os.WriteFile(s.Path, filled, 0o600))
}

// literal returns a key's value, unless the key is absent or uses a variable.
func literal(mapping *yaml.Node, key string) string {
	if value := lookUp(mapping, key); value != nil && !strings.Contains(value.Value, "${") {
		return value.Value
	}
	return ""
}

func (s *Site) fillIn(mapping *yaml.Node, key, value string) {
	if lookUp(mapping, key) == nil {
		var pair yaml.Node
		require.NoError(s.t, yaml.Unmarshal([]byte(key+": "+value), &pair))
		mapping.Content = append(mapping.Content, pair.Content[0].Content...)
	}
}

func lookUp(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// FreeAddress returns an unused loopback address, such as a second process needs for --listen.
func FreeAddress(t testing.TB) string {
	t.Helper()
	port, err := localserver.FreePort(0)
	require.NoError(t, err)
	return fmt.Sprintf("127.0.0.1:%d", port)
}
