package feed

import (
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub/pack"
)

// hidden returns the columns that the feed leaves out of one shape of an entity.
func (f Feed) hidden(entity, schema string) []string {
	return slices.Concat(f.grant.Hide[entity], f.state.catalog.Withdrawn(entity, schema))
}

// showsAll reports whether hidden is empty for every shape.
func (f Feed) showsAll() bool { return len(f.grant.Hide) == 0 && !f.state.catalog.HasWithdrawn() }

func (f Feed) hideInSchema(s wire.Schema) wire.Schema {
	return pack.HideInSchema(s, f.hidden(s.Entity, s.ID))
}

func (f Feed) hideInPage(page *wire.Page) error {
	if f.showsAll() {
		return nil
	}
	for i, payload := range page.Messages {
		shown, err := pack.HideInMessage(payload, f.hidden)
		if err != nil {
			*page = wire.Page{}
			return fmt.Errorf("hiding columns: %w", err)
		}
		page.Messages[i] = shown
	}
	return nil
}
