package acl

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// GrantFilters returns the topics that a grant of an applied hub may read, among the entities that the hub has now.
func GrantFilters(h *config.Hub, entities []source.Entity, g config.Grant) []string {
	var all, shared []string
	for _, e := range entities {
		all = append(all, e.Name)
		if e.Shared {
			shared = append(shared, e.Name)
		}
	}
	if len(g.Entities) == 0 {
		g.Entities = all
	}
	topics := TopicsOf(h)
	return append(messageFilters(topics, g.Entities, shared, g.Scope), topics.MarkerFilter(g.Scope))
}

// MosquittoHash returns a random secret's hash as a password_file has it. The same secret always gives the same hash.
func MosquittoHash(secret config.Secret) (string, error) {
	const iterations, saltBytes = 101, 12
	digest := sha256.Sum256([]byte("salt " + secret))
	salt := digest[:saltBytes]
	hash, err := pbkdf2.Key(sha512.New, string(secret), salt, iterations, sha512.Size)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("$7$%d$%s$%s", iterations, base64.StdEncoding.EncodeToString(salt), base64.StdEncoding.EncodeToString(hash)), nil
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
