package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/config"
)

// IsPromoted reports whether a subscriber has ended for good.
func (r Revision) IsPromoted(name string) bool {
	return slices.ContainsFunc(r.Promoted, func(def config.Subscriber) bool { return def.Name == name })
}

// PromotedText tells a user why a promoted subscriber cannot be used.
func PromotedText(name string) string {
	return fmt.Sprintf("subscriber %s is promoted, and never runs again; "+
		"take it out of the file, and give a new subscriber another name", name)
}

// carryOver gives a new revision the retired entities and the promoted subscribers of the latest.
// It refuses one that would run such a subscriber.
func (h Revisions) carryOver(ctx context.Context, next *Revision) error {
	if next.Number <= 1 {
		return nil
	}
	latest, err := h.Latest(ctx)
	if err != nil && !errors.Is(err, ErrNoKey) {
		return err
	}
	keepRetired(next, latest)
	keepBrokerHashes(next, latest)
	for _, def := range latest.Promoted {
		if !next.IsPromoted(def.Name) {
			next.Promoted = append(slices.Clip(next.Promoted), def)
		}
	}
	for _, def := range next.Subscribers {
		if next.IsPromoted(def.Name) {
			return errors.New(PromotedText(def.Name))
		}
	}
	return nil
}
