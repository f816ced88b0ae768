package standalone

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tidings/tidings/internal/config"
)

// choice says whose server a folder uses. The zero value is a choice that has not been made.
type choice struct {
	Private bool   `yaml:"private"`
	Named   string `yaml:"named,omitempty"` // what the config named then, without a password
	Port    int    `yaml:"port,omitempty"`  // of a private server
}

// usesConfigured reports whether the config's own server was chosen.
func (c choice) usesConfigured() bool { return !c.Private && c.Named != "" }

// choices is what a folder remembers from one start to the next.
type choices struct {
	Config       string `yaml:"config"` // the absolute path of the user's file, which need not exist
	Installation string `yaml:"installation,omitempty"`
	Store        choice `yaml:"store,flow"`
	Temporal     choice `yaml:"temporal,flow"`
	Broker       choice `yaml:"mqtt,flow"`
}

func (f Folder) choicesPath() string { return f.path("servers.yaml") }

func (f Folder) readChoices() (choices, error) {
	var saved choices
	text, err := os.ReadFile(f.choicesPath())
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err != nil {
		return saved, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&saved); err != nil {
		return saved, fmt.Errorf("%s: %w; mend it, or delete it to choose the servers again", f.choicesPath(), err)
	}
	return saved, nil
}

func (f Folder) saveChoices(c choices) error {
	text, err := yaml.Marshal(c)
	if err != nil {
		return err
	}
	const heading = "# Whose servers tidings standalone uses. To have it choose one again, stop it and delete that line.\n"
	return replaceFile(f.choicesPath(), append([]byte(heading), text...))
}

// choose decides whose servers to use, given the earlier choices.
func (f Folder) choose(ctx context.Context, earlier choices, named config.Servers) (choices, error) {
	next := earlier
	var storeErr, temporalErr, brokerErr error
	next.Store, storeErr = f.chooseStore(earlier.Store, named)
	if next.Store.Private && !f.hasStore() {
		next.Installation = config.DefaultInstallation // the store is this folder's alone, whatever hubs the file has later
	}
	next.Temporal, temporalErr = f.chooseService(ctx, earlier.Temporal, temporalOf(named.Temporal))
	// A file without a hub names the broker of another hub, for which a private one is no substitute.
	if named.NeedsBroker || earlier.Broker.Private && named.MQTT.URL == "" {
		next.Broker, brokerErr = f.chooseService(ctx, earlier.Broker, brokerOf(named.MQTT))
	} else {
		next.Broker = choice{}
	}
	if err := errors.Join(storeErr, temporalErr, brokerErr); err != nil {
		return next, &config.Error{Problems: []string{"tidings: " + err.Error()}}
	}
	return next, nil
}

// chooseStore never asks whether a store answers, and never changes between a private store and another: the new one would be empty.
func (f Folder) chooseStore(earlier choice, named config.Servers) (choice, error) {
	configured := cmp.Or(named.Store, named.DefaultStore)
	switch {
	case f.hasStore() && named.Store != "":
		return earlier, fmt.Errorf(`the config names the store %s, but %s has a store already; `+
			`leave "store" out to go on with that one, or name a new folder with --data`, named.Store, f)
	case f.hasStore():
		return choice{Private: true, Port: earlier.Port}, nil
	case earlier.Private:
		return earlier, fmt.Errorf("the store in %s is gone; restore it from a backup, or delete the line \"store\" in %s to start empty",
			f.path("store"), f.choicesPath())
	case configured != "":
		return choice{Named: configured.String()}, nil
	case earlier.usesConfigured():
		return earlier, f.noLongerNamed("store", earlier)
	}
	return choice{Private: true}, nil
}

func (f Folder) noLongerNamed(key string, earlier choice) error {
	return fmt.Errorf("%s has been %s, and now the config names none; set %[1]q or its variable again. "+
		"For a new and empty one, delete the line %[1]q in %[3]s", key, earlier.Named, f.choicesPath())
}

// service is what a config says about Temporal or the broker.
type service struct {
	key     string
	named   string // empty if the config names none
	address string // its host and port, unless it has settings that only a server of the user's can meet
}

func temporalOf(t config.Temporal) service {
	plain := t.TLS == nil && t.APIKey == "" && cmp.Or(t.Namespace, "default") == "default"
	if !plain {
		return service{key: "temporal", named: cmp.Or(t.Address, config.DefaultTemporal)}
	}
	return service{key: "temporal", named: t.Address, address: t.Address}
}

func brokerOf(m config.MQTT) service {
	broker := cmp.Or(m.URL, config.DefaultBroker)
	u, err := url.Parse(string(broker))
	hasLogin := m.Username != "" || m.Password != "" || m.Subscribers != nil && m.Subscribers.URL == ""
	switch {
	case err != nil || u.User != nil || hasLogin || m.TLS != nil || u.Scheme != "tcp" && u.Scheme != "mqtt":
		return service{key: "mqtt", named: broker.String()}
	case m.URL == "":
		return service{key: "mqtt"}
	}
	return service{key: "mqtt", named: broker.String(), address: u.Host}
}

// chooseService starts a private server if the config names none, or names a port of this machine on which nothing listens.
// It looks at a port only once: a server that has been used is waited for, however long it is down.
func (f Folder) chooseService(ctx context.Context, earlier choice, s service) (choice, error) {
	switch {
	case earlier.usesConfigured() && s.named == "":
		return earlier, f.noLongerNamed(s.key, earlier)
	case earlier.usesConfigured():
		return choice{Named: s.named}, nil
	case s.named == "":
		return choice{Private: true, Named: earlier.Named, Port: earlier.Port}, nil
	case earlier.Private && earlier.Named == s.named && s.address != "":
		return earlier, nil
	}
	port := vacantPort(ctx, s.address)
	return choice{Private: port != 0, Named: s.named, Port: port}, nil
}

// vacantPort returns the port of a loopback address that takes no connection, and 0 for any other address.
func vacantPort(ctx context.Context, address string) int {
	host, portText, err := net.SplitHostPort(address)
	if err != nil || host != "localhost" && host != "127.0.0.1" {
		return 0
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return 0
	}
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
		return 0
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return 0
	}
	return port
}
