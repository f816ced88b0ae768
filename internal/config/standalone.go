package config

import (
	"cmp"
	"os"
	"regexp"
)

// The addresses at which Temporal and a broker listen unless they are told otherwise.
const (
	DefaultTemporal = "127.0.0.1:7233"
	DefaultBroker   = "tcp://127.0.0.1:1883"
)

// Standalone names the private servers of "tidings standalone", which writes this key. Each takes the place of the file's setting.
type Standalone struct {
	Installation string    `json:"installation"` // unless the file names one
	Store        URL       `json:"store"`
	KeyFile      string    `json:"key_file"` // unless the file names one
	Temporal     *Temporal `json:"temporal"`
	MQTT         *MQTT     `json:"mqtt"`
}

// HasPrivateBroker reports whether MQTT is a broker that "tidings standalone" runs.
func (s Settings) HasPrivateBroker() bool { return s.Standalone != nil && s.Standalone.MQTT != nil }

func (s *Settings) usePrivateServers() {
	private := s.Standalone
	if private == nil {
		return
	}
	s.Installation = cmp.Or(s.Installation, private.Installation)
	s.Store = cmp.Or(private.Store, s.Store)
	s.KeyFile = cmp.Or(s.KeyFile, private.KeyFile)
	if private.Temporal != nil {
		s.Temporal = *private.Temporal
	}
	if private.MQTT != nil {
		broker := *private.MQTT
		if s.MQTT != nil {
			broker.Subscribers = s.MQTT.Subscribers
		}
		s.MQTT = &broker
	}
}

// withoutPrivateServers returns settings that standalone can be started with again.
func (s Settings) withoutPrivateServers() Settings {
	private := s.Standalone
	if private == nil {
		return s
	}
	s.Standalone = nil
	if private.Store != "" {
		s.Store = ""
	}
	if s.KeyFile == private.KeyFile {
		s.KeyFile = ""
	}
	if private.Temporal != nil {
		s.Temporal = Temporal{}
	}
	if private.MQTT != nil {
		s.MQTT = nil
	}
	return s
}

// Servers is what a file says about the store, Temporal and the broker.
type Servers struct {
	Store        URL // as named by "store"
	DefaultStore URL // the source or target that holds the store if none is named
	Temporal     Temporal
	MQTT         MQTT
	NeedsBroker  bool // false if the file has subscribers and no hub
}

// ReadServers reads a file without validating it. It leaves out the usual address of Temporal or the broker where that is
// only the default of a variable which is not set. Every failure is an *Error.
func ReadServers(name string) (Servers, error) {
	f := &File{places: places{"": {file: name, line: 1}}}
	d := decoder{places: f.places}
	d.include(f, name, map[string]bool{})
	if f.Standalone != nil {
		d.report(f.Locate("standalone", "is written by tidings standalone itself; give -c your own file"))
	}
	if len(d.problems) > 0 {
		return Servers{}, &Error{Problems: d.problems}
	}
	named := Servers{Store: f.Store, Temporal: f.Temporal, NeedsBroker: f.Hub != nil || len(f.Hubs) > 0 || len(f.Subscribers) == 0}
	if f.MQTT != nil {
		named.MQTT = *f.MQTT
	}
	if d.defaulted["temporal.address"] && named.Temporal.Address == DefaultTemporal {
		named.Temporal.Address = ""
	}
	if d.defaulted["mqtt.url"] && named.MQTT.URL == DefaultBroker {
		named.MQTT.URL = ""
	}
	f.Store = ""
	f.fillDefaults()
	named.DefaultStore = f.Store
	return named, nil
}

var variableWithDefault = regexp.MustCompile(`^\$\{(\w+):-[^}]*\}$`)

// noteDefault records a server's key whose whole value is the default of a variable.
func (d *decoder) noteDefault(path, value string) {
	if path != "store" && path != "temporal.address" && path != "mqtt.url" {
		return
	}
	match := variableWithDefault.FindStringSubmatch(value)
	if match == nil || os.Getenv(match[1]) != "" {
		return
	}
	if d.defaulted == nil {
		d.defaulted = map[string]bool{}
	}
	d.defaulted[path] = true
}
