package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
)

// Grant says who may read what.
type Grant struct {
	Name        string     `json:"name" config:"name"`
	Description string     `json:"description,omitempty"`
	Token       Secret     `json:"token"` // a revision holds its hash
	Scope       wire.Scope `json:"scope,omitempty"`
	Entities    []string   `json:"entities,omitempty" config:"nonempty"` // default: all
	Evolve      bool       `json:"evolve,omitzero"`                      // it may cover entities that evolve

	Hide map[string][]string `json:"hide,omitempty"` // by entity, the columns that it does not get
	Rate int                 `json:"rate,omitzero"`  // requests a second at the feed; default: DefaultRate
}

// DefaultRate is the rate of a grant that states none.
const DefaultRate = 200

// PullOnly reports whether the grant gets no topics and no keys. A message is published once for all
// who may read it, so only the feed can hide columns.
func (g Grant) PullOnly() bool { return len(g.Hide) > 0 }

// CheckHidden returns an error if the grant hides a column that an entity with this schema lacks, or cannot hide.
func (g Grant) CheckHidden(s wire.Schema) error {
	for _, column := range g.Hide[s.Entity] {
		switch {
		case s.Events:
			return fmt.Errorf(`an event's data is the application's own and has no columns; leave %s out of the grant's "entities" instead`,
				s.Entity)
		case slices.Contains(s.Key, column) || slices.Contains(s.Scope, column):
			return fmt.Errorf("column %q is part of the key or the scope, which every entry shows; take it off the list", column)
		case s.Index(column) < 0:
			return fmt.Errorf("entity %s publishes no column %q; check the spelling", s.Entity, column)
		}
	}
	return nil
}

// Sealed makes topics two levels deep and encrypts their entries.
type Sealed struct {
	Secret Secret `json:"secret"`
}

const (
	minTokenBytes  = 16
	minSecretBytes = 32
)

func (v *validator) access(h Hub) {
	v.require(h.Sealed == nil || len(h.Sealed.Secret) >= minSecretBytes, "hub.sealed.secret",
		"needs at least %d characters; make one with: openssl rand -base64 32", minSecretBytes)
	v.require(!v.has("hub.sealed") || h.Sealed != nil, "hub.sealed",
		`is empty; give it a "secret", or leave the key out to publish in the clear`)
	grantOfToken := map[Secret]string{}
	for _, g := range h.Grants {
		path := "hub.grants." + g.Name
		v.name(path, g.Name)
		longEnough := len(g.Token) >= minTokenBytes
		v.require(longEnough, path+".token", "needs at least %d characters; make one with: openssl rand -hex 24", minTokenBytes)
		if longEnough {
			v.require(grantOfToken[g.Token] == "", path+".token", "is also the token of grant %s; give each its own", grantOfToken[g.Token])
		}
		grantOfToken[g.Token] = g.Name
		for _, entity := range g.Entities {
			v.knownEntity(path+".entities", entity)
		}
		for _, entity := range slices.Sorted(maps.Keys(g.Hide)) {
			v.knownEntity(path+".hide."+entity, entity)
			v.require(len(g.Hide[entity]) > 0, path+".hide."+entity, "is empty; name columns, or leave the entity out")
		}
		v.require(g.Rate >= 0 && g.Rate <= 1_000_000, path+".rate", "must be between 1 and 1000000 requests a second")
	}
}
