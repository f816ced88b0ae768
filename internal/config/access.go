package config

import "github.com/tidings/tidings/client/wire"

// Grant says who may read what.
type Grant struct {
	Name        string     `json:"name" config:"name"`
	Description string     `json:"description,omitempty"`
	Token       Secret     `json:"token"` // a revision holds its hash
	Scope       wire.Scope `json:"scope,omitempty"`
	Entities    []string   `json:"entities,omitempty"` // default: all
}

// Sealed makes topics two levels deep and encrypts their entries.
type Sealed struct {
	Secret Secret `json:"secret"`
}

const minTokenBytes = 16

func (v *validator) access(h Hub) {
	holders := map[Secret]string{}
	for _, g := range h.Grants {
		path := "hub.grants." + g.Name
		v.name(path, g.Name)
		if v.require(len(g.Token) >= minTokenBytes, path+".token", "needs at least %d characters; make one with: openssl rand -hex 24", minTokenBytes) {
			v.require(holders[g.Token] == "", path+".token", "is also the token of grant %s; give each its own", holders[g.Token])
		}
		holders[g.Token] = g.Name
		_, listed := v.places[path+".entities"]
		v.require(!listed || len(g.Entities) > 0, path+".entities", "is empty; name entities, or leave the key out to mean all")
		for _, entity := range g.Entities {
			v.knownEntity(path+".entities", entity)
		}
	}
}
