package acl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
)

// Hub is one of the hubs that share a broker.
type Hub struct {
	File          *config.File // a file of one site
	RelayedShared []string     // as Accounts takes them

	tokenless []string // the grants that File lacks, since only their tokens' hashes are known
}

func (h Hub) name() string { return h.File.Hub.Name }

// Access is who may use a broker that several hubs share.
type Access struct {
	Warnings []string

	hubs []hubAccounts
}

// hubAccounts is what Accounts returns for one hub, so the first account is the hub's own.
type hubAccounts struct {
	hub      string
	accounts []Account
}

// Combine derives the accounts of several hubs, such that no grant reads a hub that has not granted its token.
//
// Accounts with one name and one password are one account. If the passwords differ, the first hub's keeps the name, and
// the others are called HUB/GRANT. A grant whose topics another hub uses too is left out. Every failure is a *config.Error.
func Combine(hubs []Hub) (Access, error) {
	var access Access
	for _, h := range hubs {
		accounts, err := Accounts(h.File, h.RelayedShared...)
		if err != nil {
			return Access{}, err
		}
		access.hubs = append(access.hubs, hubAccounts{hub: h.name(), accounts: accounts})
		if len(h.tokenless) > 0 {
			access.warn("hub %s: the file lacks the tokens of %s, so these grants get no account and read only the feed; "+
				"to change that, put the hub and its grants in the file", h.name(), strings.Join(h.tokenless, ", "))
		}
	}
	access.separateHubs()
	return access, nil
}

// separateHubs keeps each grant from the hubs that have not granted its token.
func (a *Access) separateHubs() {
	a.dropOverlapping()
	a.renameClashing()
}

func (a *Access) warn(format string, args ...any) {
	a.Warnings = append(a.Warnings, fmt.Sprintf(format, args...))
}

func (a *Access) dropOverlapping() {
	for i, h := range a.hubs {
		var kept []Account
		for _, account := range h.accounts {
			other := a.otherHubRead(h.hub, account)
			if other == "" {
				kept = append(kept, account)
				continue
			}
			a.warn("hub %s: grant %s gets no account and reads only the feed, since its topics are those of hub %s too; "+
				"give each hub a topic_prefix of its own", h.hub, account.Name, other)
		}
		a.hubs[i].accounts = kept
	}
}

// otherHubRead returns a hub, other than its own, whose messages a grant's account could read.
func (a *Access) otherHubRead(hub string, account Account) string {
	if !account.isGrant {
		return ""
	}
	for _, other := range a.hubs {
		if other.hub == hub {
			continue
		}
		for _, published := range other.accounts[0].Filters {
			// Such a filter stands for tables that have no names yet, and would overlap every prefix.
			if strings.HasPrefix(published, anyEntity+"/") {
				continue
			}
			if slices.ContainsFunc(account.Filters, func(read string) bool { return overlap(read, published) }) {
				return other.hub
			}
		}
	}
	return ""
}

// overlap reports whether some topic matches both filters.
func overlap(a, b string) bool {
	for {
		levelA, restA, moreA := strings.Cut(a, "/")
		levelB, restB, moreB := strings.Cut(b, "/")
		switch {
		case levelA == "#" || levelB == "#":
			return true
		case levelA != levelB && levelA != "+" && levelB != "+":
			return false
		case !moreA || !moreB:
			return moreA == moreB || restA == "#" || restB == "#" // "x/#" matches "x" too
		}
		a, b = restA, restB
	}
}

func (a *Access) renameClashing() {
	holders := map[string]Account{} // of each name
	for _, h := range a.hubs {
		for _, account := range h.accounts {
			if !account.isGrant {
				holders[account.Name] = account
			}
		}
	}
	for _, h := range a.hubs {
		for i, account := range h.accounts {
			holder, taken := holders[account.Name]
			if !taken {
				holders[account.Name] = account
			} else if holder.Password != account.Password || holder.hash != account.hash {
				h.accounts[i].Name = h.hub + "/" + account.Name
				a.warn("hub %s: another hub has an account %s too, so this grant's is %s; "+
					"its holder sets mqtt.username to that and mqtt.password to the token, or reads only the feed",
					h.hub, account.Name, h.accounts[i].Name)
			}
		}
	}
}

// Only returns the part of the access that is one hub's.
func (a Access) Only(hub string) Access {
	a.hubs = slices.DeleteFunc(slices.Clone(a.hubs), func(h hubAccounts) bool { return h.hub != hub })
	return a
}

// Accounts returns each account once, with its topics in all hubs. The first is the first hub's own.
func (a Access) Accounts() (all []Account) {
	positions := map[string]int{}
	for _, h := range a.hubs {
		for _, account := range h.accounts {
			i, seen := positions[account.Name]
			if seen {
				all[i].Filters = slices.Concat(all[i].Filters, account.Filters)
				continue
			}
			positions[account.Name] = len(all)
			all = append(all, account)
		}
	}
	return all
}
