package mysql

import (
	"context"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

var _ source.LayoutReader = (*Source)(nil)

// Layout implements source.LayoutReader. MySQL shows no id of a column.
func (s *Source) Layout(ctx context.Context, def config.Entity) (source.Layout, error) {
	t, err := s.table(ctx, s.db, def.Table)
	if err != nil {
		return source.Layout{}, err
	}
	available, err := t.available(ctx, s.db, def, nil)
	return layoutOf(available), err
}

func layoutOf(columns []wire.Column) (layout source.Layout) {
	for _, c := range columns {
		typ, _, _ := strings.Cut(c.Type, "(")
		layout.Columns = append(layout.Columns, source.LayoutColumn{Name: c.Name, Type: typ})
	}
	return layout
}
