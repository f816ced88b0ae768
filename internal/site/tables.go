package site

import (
	"context"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/discover"
)

// FindTables lists the source's tables, and sorts them by some definitions that have a hub.
func (s *Site) FindTables(ctx context.Context, defs config.Definitions) (discover.Result, error) {
	tables, err := s.Source.Tables(ctx)
	if err != nil {
		return discover.Result{}, err
	}
	return discover.Find(discover.Input{Definitions: defs, Tables: tables, Applied: s.Revision.Entities, Retired: s.Revision.Retired}), nil
}
