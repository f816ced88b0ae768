package config

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // zones must not depend on the machine

	"github.com/robfig/cron"
)

var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]*$`)

// validator collects the problems that can be found in a file without connecting to a server.
type validator struct {
	*File
	problems []string
	tables   map[string]string // of the hub's entities, by name
}

// fail records a problem with the key at path.
func (v *validator) fail(path, format string, args ...any) {
	if len(v.problems) <= maxProblems {
		v.problems = append(v.problems, v.Locate(path, fmt.Sprintf(format, args...)))
	}
}

// require records a problem unless ok is true.
func (v *validator) require(ok bool, path, format string, args ...any) {
	if !ok {
		v.fail(path, format, args...)
	}
}

func (f *File) validate() []string {
	v := validator{File: f}
	sites := f.Sites()
	if len(sites) == 0 && !f.has("store") && f.Standalone == nil {
		v.fail("", `defines nothing; add "hub", "hubs" or "subscribers"`)
		return v.problems
	}
	v.sites()
	if len(v.problems) > 0 {
		return v.problems
	}
	for _, site := range sites {
		v.File = site
		v.definitions()
	}
	v.File = f
	v.settings()
	return slices.Compact(v.problems)
}

// definitions checks one site.
func (v *validator) definitions() {
	v.tables = map[string]string{}
	if v.Hub != nil {
		for _, e := range v.Hub.Entities {
			v.tables[e.Name] = e.Table
		}
		v.hub(*v.Hub)
	}
	for _, s := range v.Subscribers {
		v.subscriber(s)
	}
}

func (v *validator) settings() {
	if v.Installation != "" && v.Installation != DefaultInstallation {
		v.name("installation", v.Installation)
	}
	if v.has("store") && v.Store != "" {
		v.url("store", v.Store, "postgres")
	} else if len(v.problems) == 0 {
		v.require(v.Store != "", "store",
			"missing; tidings keeps its state in PostgreSQL, so add store: postgres://user:password@host/database, "+
				"or have one started by: tidings standalone")
	}
	if v.MQTT != nil {
		v.url("mqtt.url", v.MQTT.URL, "tcp", "mqtt", "ssl", "tls", "mqtts", "ws", "wss")
	}
	v.address("temporal.address", v.Temporal.Address)
	v.address("listen", v.Listen)
	if v.AdminListen != "" {
		v.address("admin_listen", v.AdminListen)
	}
}

func (v *validator) hub(h Hub) {
	v.name("hub.name", h.Name)
	switch {
	case h.Follow != nil:
		v.url("hub.follow.feed", h.Follow.Feed, "http", "https")
		v.require(h.Follow.Token != "", "hub.follow.token", "missing; a feed needs the token of one of its hub's grants")
		v.require(h.Source == "" && len(h.Entities) == 0, "hub.follow", `stands in place of "source" and "entities"; remove those`)
	case h.Source.Scheme() == "oracle":
		v.fail("hub.source", "Oracle is not supported as a source; use PostgreSQL, MySQL or MariaDB")
	default:
		v.url("hub.source", h.Source, "postgres", "mysql")
	}
	v.require(v.MQTT != nil, "mqtt", `missing; a hub publishes to a broker, so add mqtt: {url: "tcp://127.0.0.1:1883"}`)
	v.require(isTopicPrefix(h.TopicPrefix), "hub.topic_prefix", `must be names that each end in a slash, such as "edu/"`)
	_, err := time.Parse("15:04", h.Archive.At)
	v.require(err == nil, "hub.archive.at", `not a time of day; write it as "02:00"`)
	_, err = time.LoadLocation(h.Archive.Zone)
	v.require(err == nil && h.Archive.Zone != "Local", "hub.archive.zone", "unknown zone; use an IANA name such as Asia/Shanghai")
	v.require(h.Archive.KeepRemovals >= h.Archive.KeepLog, "hub.archive.keep_removals", "must be at least keep_log (%s)", h.Archive.KeepLog)
	v.require(len(h.Entities) > 0 || h.Follow != nil || h.Tables != nil, "hub.entities",
		`missing; name at least one, such as student: {table: student}, or give patterns under "tables"`)
	v.capture(h)
	v.tablePatterns(h)
	for _, e := range h.Entities {
		v.entity(e)
	}
	v.cronOrOff("hub.audit", h.Audit)
	v.access(h)
}

func (v *validator) entity(e Entity) {
	path := "hub.entities." + e.Name
	v.name(path, e.Name)
	v.require(e.Code >= 0 && e.Code <= 9999, path+".code", "must be between 1 and 9999")
	if e.Events {
		bare := Entity{
			Name: e.Name, Description: e.Description, Code: e.Code, Shared: e.Shared, Events: true, Window: e.Window, Expire: e.Expire,
		}
		v.require(reflect.DeepEqual(e, bare), path+".events",
			"an entity of events has no table; beside this key keep only description, code, shared, window and expire")
		return
	}
	v.require(e.Window == 0 && e.Expire == 0, path, `"window" and "expire" are for events; add events: true, or remove them`)
	v.require(e.Table != "", path+".table", "missing; name the entity's table")
	v.require(len(slices.Compact(slices.Sorted(slices.Values(e.Key)))) == len(e.Key), path+".key",
		"names a column twice; keep one of the two")
	v.require(len(e.Columns) == 0 || len(e.Exclude) == 0, path+".exclude", `cannot stand beside "columns"; keep one of the two`)
	v.require(len(e.Watch) == 0 || e.Query != "", path+".watch", `needs a "query" that reads the watched tables`)
	for _, w := range e.Watch {
		v.require(len(w.Key) > 0 != (w.Keys != ""), path+".watch."+w.Table,
			`needs either "key" (its columns that hold the entity's key) or "keys" (a query)`)
	}
	v.cron(path+".resync", e.Resync)
}

func (v *validator) subscriber(s Subscriber) {
	path := "subscribers." + s.Name
	v.name(path, s.Name)
	v.require(s.Name != "hub", path, `"hub" means the hub in run --only; choose another name`)
	v.url(path+".target", s.Target, "postgres", "mysql", "sqlite", "redis", "rediss",
		"elasticsearch+http", "elasticsearch+https", "opensearch+http", "opensearch+https", "webhook+http", "webhook+https")
	v.webhook(path, s)
	if s.Feed != "" {
		v.url(path+".feed", s.Feed, "http", "https")
		v.require(s.Token != "", path+".token", "missing; a feed needs the token of one of its hub's grants")
	} else {
		v.require(v.Hub != nil, path+".feed", "missing; this file has no hub, so give the URL of the hub's feed, and a token")
		v.require(s.Token == "", path+".token", `has no use without "feed"; add the feed's URL, or remove the token`)
	}
	v.cronOrOff(path+".verify", s.Verify)
	v.triggers(path, s)
	v.require(len(s.Rules) > 0, path+".rules", "missing; list at least one, such as - entity: student")
	local := s.Feed == "" && v.Hub != nil
	intoSource := local && s.Target.SameDatabase(v.Hub.Source)
	for i, r := range s.Rules {
		path := fmt.Sprintf("%s.rules[%d]", path, i)
		v.rule(path, r, local)
		if r.IsWildcard() {
			v.wildcard(path, r, s.Rules[:i], intoSource)
		}
		if intoSource {
			v.require(!v.writesBack(r), path+".table",
				"is the entity's own table in the source, whose rows the rule would overwrite and delete; "+
					"name another table or another target")
		}
	}
}

// writesBack reports whether a rule names the table that its entity comes from.
func (v *validator) writesBack(r Rule) bool {
	plain := func(table string) string { return strings.TrimPrefix(table, "public.") }
	table, known := v.tables[r.Entity]
	return known && plain(table) == plain(cmp.Or(r.Table, r.Entity))
}

func (v *validator) knownEntity(path, name string) {
	_, known := v.tables[name]
	v.require(known || v.Hub.Follow != nil || v.Hub.Tables != nil,
		path, "the hub has no entity %q; use a name from hub.entities", name)
}

// IsName reports whether text may name a hub, an entity, a grant or a subscriber.
func IsName(text string) bool { return !badName(text) }

func badName(name string) bool { return len(name) > 60 || !namePattern.MatchString(name) }

func isTopicPrefix(prefix string) bool {
	if prefix == "" {
		return true
	}
	levels, endsInSlash := strings.CutSuffix(prefix, "/")
	return endsInSlash && !slices.ContainsFunc(strings.Split(levels, "/"), badName)
}

func (v *validator) name(path, name string) {
	v.require(!badName(name), path, "needs a name of up to 60 bytes: a letter or digit, then letters, digits, '_', '.' and '-'")
}

func (v *validator) url(path string, u URL, schemes ...string) {
	if scheme, _, _ := strings.Cut(string(u), "/"); v.refuseFullWidthColon(path, scheme) {
		return
	}
	if !slices.Contains(schemes, u.Scheme()) {
		v.fail(path, "needs a URL that starts with %s://", strings.Join(schemes, "://, "))
		return
	}
	parsed, err := url.Parse(string(u))
	if err == nil && v.refuseFullWidthColon(path, parsed.Host) {
		return
	}
	v.require(err == nil && parsed.Fragment == "" && (parsed.Scheme == "sqlite" || !strings.Contains(parsed.EscapedPath(), "@")),
		path, "is not a valid URL; percent-escape characters such as # / ? and %% in a password")
}

func (v *validator) address(path, address string) {
	if v.refuseFullWidthColon(path, address) {
		return
	}
	v.require(isHostAndPort(address), path, "needs a host and a port, such as 127.0.0.1:8480")
}

func (v *validator) refuseFullWidthColon(path, text string) (refused bool) {
	refused = strings.Contains(text, "：")
	v.require(!refused, path, `has a full-width colon (：); type ":" in its place`)
	return refused
}

func isHostAndPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return false
	}
	_, err = net.LookupPort("tcp", port)
	return err == nil
}

func (v *validator) cron(path, expression string) {
	v.require(expression == "" || isSchedule(expression), path,
		`not a schedule that ever comes due; write a cron line such as "30 3 * * *", or "@every 6h"`)
}

func (v *validator) cronOrOff(path, expression string) {
	v.require(expression == "" || expression == Off || isSchedule(expression), path,
		`not a schedule that ever comes due; write a cron line such as "30 3 * * *", "@every 6h", or "off"`)
}

var sunday = regexp.MustCompile(`\b7$`)

// isSchedule accepts what Temporal accepts. Unlike the cron package, Temporal allows "@every 7d" and weekday 7, and refuses "?".
func isSchedule(expression string) bool {
	if span, ok := strings.CutPrefix(expression, "@every "); ok {
		var d Duration
		return d.UnmarshalText([]byte(span)) == nil && d >= Duration(time.Second)
	}
	schedule, err := cron.ParseStandard(sunday.ReplaceAllString(expression, "6"))
	return err == nil && !strings.Contains(expression, "?") && !schedule.Next(time.Now()).IsZero()
}
