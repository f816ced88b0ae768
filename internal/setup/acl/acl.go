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
}

// Accounts returns the hub's account and then one for each grant that may use the broker.
// If the file names no user for the hub, that account is called "tidings-HUB" and has no password.
// Every failure is a *config.Error.
func Accounts(file *config.File) ([]Account, error) {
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
	topics := TopicsOf(h)
	own := hubAccount(file)
	if unfit(own.Name) {
		return refuse("mqtt.username", unfitRemedy)
	}
	own.Filters = append(messages(topics, entities, ""), control(topics)+"/#")
	accounts := []Account{own}
	// The file's own subscribers may have an account that only reads, unless they use a grant's.
	if m := file.MQTT.Subscribers; m != nil && m.Username != "" && m.Password != "" && m.Username != own.Name &&
		slices.ContainsFunc(file.Subscribers, func(s config.Subscriber) bool { return s.Feed == "" }) &&
		!slices.ContainsFunc(h.Grants, func(g config.Grant) bool { return g.Name == m.Username }) {
		if unfit(m.Username) {
			return refuse("mqtt.subscribers.username", unfitRemedy)
		}
		accounts = append(accounts, Account{Name: m.Username, Password: m.Password, Filters: append(messages(topics, entities, ""), topics.MarkerFilter(""))})
	}
	for _, g := range h.Grants {
		if g.Name == own.Name {
			return refuse("hub.grants."+g.Name, "has the name of the hub's own account at the broker, and so could publish; rename it, or change mqtt.username")
		}
		if g.PullOnly() {
			continue
		}
		if len(g.Entities) == 0 {
			g.Entities = entities
		}
		accounts = append(accounts, Account{Name: g.Name, Password: g.Token, Filters: append(messages(topics, g.Entities, g.Scope), topics.MarkerFilter(g.Scope))})
	}
	return accounts, nil
}

const unfitRemedy = `cannot stand in a broker's files; choose a name without : , " # or spaces at its ends`

func unfit(name string) bool {
	return name != strings.TrimSpace(name) || strings.ContainsAny(name, `:,"#`) || strings.ContainsFunc(name, unicode.IsControl)
}

// TopicsOf names a hub's topics.
func TopicsOf(h *config.Hub) wire.Topics {
	return wire.Topics{Prefix: h.TopicPrefix, Hub: h.Name, Sealed: h.Sealed != nil}
}

// Probe returns a topic that only the hub's account may write and read, and that no consumer follows.
func Probe(topics wire.Topics, id string) string { return control(topics) + "/probe/" + id }

func control(topics wire.Topics) string { return topics.Prefix + "_tidings/" + topics.Hub }

func messages(topics wire.Topics, entities []string, scope wire.Scope) []string {
	filters := make([]string, len(entities), len(entities)+1)
	for i, entity := range entities {
		filters[i] = topics.Filter(entity, scope)
	}
	return filters
}

func entityNames(h *config.Hub) (names []string) {
	if h.Follow != nil {
		return h.Follow.Entities
	}
	for _, e := range h.Entities {
		names = append(names, e.Name)
	}
	return names
}

// hubAccount lets a user in the URL win, as the MQTT client does.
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
