package acl

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

// CombineApplied is Combine for a private broker, which follows the latest revisions and the entities that they have now.
//
// The hubs of the file come first, as they do for Combine. All hubs publish with the file's account, which may use any topic,
// so that a new hub need not wait for a rule.
func CombineApplied(file *config.File, revisions []store.Revision) (Access, error) {
	fromFile := map[config.Secret]string{} // for grants that were applied without a private broker
	others := slices.DeleteFunc(slices.Clone(revisions), func(rev store.Revision) bool { return rev.Hub == nil })
	var ordered []store.Revision
	for _, h := range FileHubs(file, nil) {
		hashes, err := BrokerHashes(h.File)
		if err != nil {
			return Access{}, err
		}
		maps.Copy(fromFile, hashes)
		i := slices.IndexFunc(others, func(rev store.Revision) bool { return rev.Hub.Name == h.name() })
		if i >= 0 {
			ordered = append(ordered, others[i])
			others = slices.Delete(others, i, i+1)
		}
	}
	own := Account{Name: file.MQTT.Username, Password: file.MQTT.Password, Publish: true}
	var access Access
	for _, rev := range append(ordered, others...) {
		access.addRevision(rev, own, fromFile)
	}
	access.separateHubs()
	for _, h := range access.hubs {
		h.accounts[0].Filters = nil
	}
	own.Filters = []string{"#"}
	access.hubs = slices.Insert(access.hubs, 0, hubAccounts{accounts: []Account{own}})
	return access, nil
}

func (a *Access) addRevision(rev store.Revision, own Account, fromFile map[config.Secret]string) {
	var entities, shared []string
	for _, e := range rev.Entities {
		entities = append(entities, e.Name)
		if e.Shared {
			shared = append(shared, e.Name)
		}
	}
	topics := TopicsOf(rev.Hub)
	own.Filters = publishedFilters(topics, entities, shared)
	accounts := []Account{own}
	for _, g := range rev.Hub.Grants {
		if g.PullOnly() {
			continue
		}
		hash := cmp.Or(rev.BrokerHashes[g.Token], fromFile[g.Token])
		if hash == "" {
			a.warn("hub %s: grant %s reads only the feed, as it was applied while standalone did not run; restart that with its token",
				rev.Hub.Name, g.Name)
			continue
		}
		accounts = append(accounts, Account{Name: g.Name, Filters: grantFilters(topics, entities, shared, g), isGrant: true, hash: hash})
	}
	a.hubs = append(a.hubs, hubAccounts{hub: rev.Hub.Name, accounts: accounts})
}

// MosquittoHash returns a random secret's hash as a password_file has it. The same secret always gives the same hash.
func MosquittoHash(secret config.Secret) (string, error) {
	digest := sha256.Sum256([]byte("salt " + secret))
	return saltedHash(secret, digest[:saltBytes])
}

// BrokerHashes returns the MosquittoHash of each token of a site's file, by the hash that a revision has of it.
// It returns none unless the broker is private, since the operator of any other writes its accounts.
func BrokerHashes(file *config.File) (map[config.Secret]string, error) {
	hashes := map[config.Secret]string{}
	if file.Hub == nil || !file.HasPrivateBroker() {
		return hashes, nil
	}
	for _, g := range file.Hub.Grants {
		hash, err := MosquittoHash(g.Token)
		if err != nil {
			return nil, err
		}
		hashes[g.Token.Hash()] = hash
	}
	return hashes, nil
}
