package feed

import (
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub/pack"
)

// hidden returns the columns that the feed leaves out of one shape of an entity.
func (f Feed) hidden(entity, schema string) ([]string, error) {
	return f.state.catalog.Omitted(f.grant, entity, schema)
}

// showsAll reports whether hidden is empty for every shape.
func (f Feed) showsAll() bool { return len(f.grant.Hide) == 0 && !f.state.catalog.HasWithdrawn() }

// hideInSchema returns a shape as the grant sees it. What the grant hides is withheld, without its name.
func (f Feed) hideInSchema(s wire.Schema) (wire.Schema, error) {
	hidden, err := f.hidden(s.Entity, s.ID)
	if err != nil {
		return wire.Schema{}, err
	}
	shown := pack.HideInSchema(s, hidden)
	shown.Withheld = slices.Clone(s.Withheld)
	for _, identity := range f.state.catalog.HiddenBy(f.grant, s.Entity) {
		if shown.Find(identity) < 0 {
			shown.Withheld = slices.DeleteFunc(shown.Withheld, func(other string) bool { return other == identity })
			shown.Withheld = append(shown.Withheld, wire.Concealed(identity))
		}
	}
	return shown, nil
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
