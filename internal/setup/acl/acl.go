// Package acl derives a broker's accounts and rules from a hub's grants. What no rule allows is denied.
package acl

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// Account is one user of the broker.
type Account struct {
	Name     string
	Password config.Secret
	Filters  []string // the topics that it may read
	Publish  bool     // it may write them too

	isGrant bool
	hash    string // the password's MosquittoHash, where the password itself is not known
}

// Accounts returns the hub's account and then one for each grant that may use the broker.
// If the file names no user for the hub, that account is called "tidings-HUB" and has no password.
// A relay's file does not say which entities are shared, so the caller names them. Every failure is a *config.Error.
func Accounts(file *config.File, relayedShared ...string) ([]Account, error) {
	refuse := func(path, format string, args ...any) ([]Account, error) {
		return nil, &config.Error{Problems: []string{file.Locate(path, fmt.Sprintf(format, args...))}}
	}
	h := file.Hub
	if h == nil {
		return refuse("", "has no hub; run this with the hub's config")
	}
	entities := entityNames(h)
	if len(entities) == 0 {
		return refuse("hub.follow", `the broker's rules name each entity; list those that this relay serves under "entities"`)
	}
	shared := slices.Clone(relayedShared)
	for _, e := range h.Entities {
		if e.Shared {
			shared = append(shared, e.Name)
		}
	}
	topics := TopicsOf(h)
	own := hubAccount(file)
	if isInvalidName(own.Name) {
		return refuse("mqtt.username", invalidNameRemedy)
	}
	own.Filters = publishedFilters(topics, entities, shared)
	accounts := []Account{own}
	if needsReaderAccount(file, own.Name) {
		m := file.MQTT.Subscribers
		if isInvalidName(m.Username) {
			return refuse("mqtt.subscribers.username", invalidNameRemedy)
		}
		filters := append(messageFilters(topics, entities, shared, ""), topics.MarkerFilter(""))
		accounts = append(accounts, Account{Name: m.Username, Password: m.Password, Filters: filters})
	}
	for _, g := range h.Grants {
		if g.Name == own.Name {
			return refuse("hub.grants."+g.Name,
				"has the name of the hub's own account at the broker, and so could publish; rename it, or change mqtt.username")
		}
		if g.PullOnly() {
			continue
		}
		if len(g.Entities) == 0 && h.Tables != nil && h.TopicPrefix == "" {
			return refuse("hub.grants."+g.Name, `covers tables that have no names yet, so its rule would match other hubs' topics too; `+
				`set hub.topic_prefix, such as "%s/", or list the grant's "entities"`, h.Name)
		}
		filters := grantFilters(topics, entities, shared, g)
		accounts = append(accounts, Account{Name: g.Name, Password: g.Token, Filters: filters, isGrant: true})
	}
	return accounts, nil
}

// publishedFilters covers every topic on which a hub publishes.
func publishedFilters(topics wire.Topics, entities, shared []string) []string {
	return append(messageFilters(topics, entities, shared, ""), controlPrefix(topics)+"/#")
}

// grantFilters returns the topics that a grant may read, among a hub's entities.
func grantFilters(topics wire.Topics, entities, shared []string, g config.Grant) []string {
	if len(g.Entities) > 0 {
		entities = g.Entities
	}
	return append(messageFilters(topics, entities, shared, g.Scope), topics.MarkerFilter(g.Scope))
}

// needsReaderAccount reports whether the file's own subscribers use a read-only account that is neither the hub's nor a grant's.
func needsReaderAccount(file *config.File, hubUser string) bool {
	m := file.MQTT.Subscribers
	if m == nil || m.Username == "" || m.Password == "" || m.Username == hubUser {
		return false
	}
	hasLocalSubscriber := slices.ContainsFunc(file.Subscribers, func(s config.Subscriber) bool { return s.Feed == "" })
	isGrant := slices.ContainsFunc(file.Hub.Grants, func(g config.Grant) bool { return g.Name == m.Username })
	return hasLocalSubscriber && !isGrant
}

const invalidNameRemedy = `cannot be written in a broker's files; choose a name without : , " # or spaces at its ends`

func isInvalidName(name string) bool {
	return name != strings.TrimSpace(name) || strings.ContainsAny(name, `:,"#`) || strings.ContainsFunc(name, unicode.IsControl)
}

// TopicsOf names a hub's topics.
func TopicsOf(h *config.Hub) wire.Topics {
	return wire.Topics{Prefix: h.TopicPrefix, Hub: h.Name, Sealed: h.Sealed != nil}
}

// Probe returns a topic that only the hub's account may write and read, and that no consumer follows.
func Probe(topics wire.Topics, id string) string { return controlPrefix(topics) + "/probe/" + id }

func controlPrefix(topics wire.Topics) string { return topics.Prefix + "_tidings/" + topics.Hub }

func messageFilters(topics wire.Topics, entities, shared []string, scope wire.Scope) (filters []string) {
	for _, entity := range entities {
		filters = append(filters, topics.Filters(entity, scope, slices.Contains(shared, entity))...)
	}
	return filters
}

// anyEntity stands in a filter for the entities that a hub finds by pattern, now or later.
const anyEntity = "+"

func entityNames(h *config.Hub) (names []string) {
	if h.Follow != nil {
		return h.Follow.Entities
	}
	for _, e := range h.Entities {
		names = append(names, e.Name)
	}
	if h.Tables != nil {
		names = append(names, anyEntity)
	}
	return names
}

// hubAccount returns the hub's account. A user in the URL overrides mqtt.username, as in the MQTT client.
func hubAccount(file *config.File) Account {
	a := Account{Name: file.MQTT.Username, Password: file.MQTT.Password, Publish: true}
	if u, err := url.Parse(string(file.MQTT.URL)); err == nil && u.User != nil {
		a.Name = u.User.Username()
		if password, given := u.User.Password(); given {
			a.Password = config.Secret(password)
		}
	}
	a.Name = cmp.Or(a.Name, "tidings-"+file.Hub.Name)
	return a
}
