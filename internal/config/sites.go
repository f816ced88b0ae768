package config

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// NamedHub is an entry of "hubs", whose key is the hub's name.
type NamedHub struct {
	Name string `config:"name"`
	Hub
}

// Sites returns a file for each site that f defines: one for each of its hubs, with that hub's subscribers, and one for
// the subscribers that read other feeds. A file without "hubs" is one site, and a file with settings alone is none.
func (f *File) Sites() []*File {
	if len(f.Hubs) == 0 && f.Hub == nil && len(f.Subscribers) == 0 {
		return nil
	}
	if len(f.Hubs) == 0 {
		return []*File{f}
	}
	subscribers := map[string][]Subscriber{}
	for _, s := range f.Subscribers {
		hub := f.hubOf(s)
		s.Hub = ""
		subscribers[hub] = append(subscribers[hub], s)
	}
	var sites []*File
	for _, h := range f.Hubs {
		defs := Definitions{Hub: &h.Hub, Subscribers: subscribers[h.Name]}
		sites = append(sites, &File{Settings: f.Settings, Definitions: defs, places: f.places, hubKey: "hubs." + h.Name})
	}
	if remote := subscribers[""]; len(remote) > 0 {
		sites = append(sites, &File{Settings: f.Settings, Definitions: Definitions{Subscribers: remote}, places: f.places})
	}
	return sites
}

// hubOf returns the entry of "hubs" whose site a subscriber belongs to, or "".
func (f *File) hubOf(s Subscriber) string {
	if s.Hub == "" && s.Feed == "" && len(f.Hubs) == 1 {
		return f.Hubs[0].Name
	}
	return s.Hub
}

// NewSite returns a validated file for definitions that come from no file, with the defaults of an entry of "hubs".
func (s Settings) NewSite(defs Definitions) (*File, error) {
	if defs.Hub != nil {
		defs.Hub = new(*defs.Hub)
		defs.Hub.TopicPrefix = cmp.Or(defs.Hub.TopicPrefix, defs.Hub.Name+"/")
		defs.Hub.fillDefaults()
	}
	return s.With(defs).checked(nil)
}

// asWritten returns a path as the file has it, where a site's "hub" may be an entry of "hubs".
func (f *File) asWritten(path string) string {
	if f.hubKey != "" && (path == "hub" || strings.HasPrefix(path, "hub.")) {
		return f.hubKey + strings.TrimPrefix(path, "hub")
	}
	return path
}

// has reports whether the file has a key, even an empty one.
func (f *File) has(path string) bool {
	_, found := f.places[f.asWritten(path)]
	return found
}

// fillHubs fills in the defaults of each entry of "hubs". Their topics start with their names, since they share a broker.
func (f *File) fillHubs() {
	for i := range f.Hubs {
		h := &f.Hubs[i]
		h.Hub.Name = h.Name
		h.fillDefaults()
		if !f.has("hubs."+h.Name+".topic_prefix") && IsName(h.Name) {
			h.TopicPrefix = h.Name + "/"
		}
	}
}

func (h *Hub) fillDefaults() {
	h.Archive.At = cmp.Or(h.Archive.At, "02:00")
	h.Archive.Zone = cmp.Or(h.Archive.Zone, "UTC")
	h.Archive.KeepLog = cmp.Or(h.Archive.KeepLog, Duration(7*24*time.Hour))
	h.Archive.KeepRemovals = cmp.Or(h.Archive.KeepRemovals, max(h.Archive.KeepLog, Duration(30*24*time.Hour)))
}

// hubNames returns the names that a subscriber's "hub" may have.
func (f *File) hubNames() []string {
	var names []string
	if f.Hub != nil {
		names = append(names, f.Hub.Name)
	}
	for _, h := range f.Hubs {
		names = append(names, h.Name)
	}
	return names
}

// sites checks that the file divides into sites.
func (v *validator) sites() {
	v.require(v.Hub == nil || len(v.Hubs) == 0, "hubs", `cannot stand beside "hub"; move that hub in here, under its name`)
	names := v.hubNames()
	for _, s := range v.Subscribers {
		path := "subscribers." + s.Name + ".hub"
		switch {
		case s.Hub != "" && len(names) == 0:
			v.fail(path, `this file has no hub; remove the key, and give the hub's "feed" and a "token"`)
		case s.Hub != "" && !slices.Contains(names, s.Hub):
			v.fail(path, "this file has no hub %q; it has %s", s.Hub, strings.Join(names, ", "))
		case s.Hub == "" && s.Feed == "" && len(names) > 1:
			v.fail(path, "missing; name the hub that this subscriber reads: one of %s", strings.Join(names, ", "))
		}
	}
	hubOfPrefix := map[string]string{}
	for _, h := range v.Hubs {
		other, taken := hubOfPrefix[h.TopicPrefix]
		v.require(!taken, "hubs."+h.Name+".topic_prefix",
			"is also that of hub %s, and they share a broker; leave the key out to get %q", other, h.Name+"/")
		hubOfPrefix[h.TopicPrefix] = h.Name
	}
}
