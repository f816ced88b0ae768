package status

import (
	"context"
	"strings"

	"github.com/tidings/tidings/internal/discover"
	"github.com/tidings/tidings/internal/source"
)

// readTables adds the tables that the hub's patterns select and that it does not publish.
func (r *reading) readTables(ctx context.Context, h *HubStatus) error {
	s := r.site
	if s.Revision.Hub.Tables == nil {
		return nil
	}
	found, err := s.FindTables(ctx, s.Revision.Definitions)
	if err != nil {
		return err
	}
	pending, err := discover.Assess(ctx, s.Source, s.Revision.Entities, found.Candidates)
	if err != nil {
		return err
	}
	var candidates []discover.Candidate
	var statements []string
	for _, p := range pending {
		if p.Coming() {
			p.Obstacle = "it is new, and the running hub takes it once no transaction keeps it locked"
		}
		candidates = append(candidates, p.Candidate)
		statements = append(statements, p.Script...)
	}
	h.Tables = discover.Notes(candidates)
	if len(statements) == 0 {
		return nil
	}
	h.Script = strings.Join(statements, ";\n") + ";\n"
	if own, ok := s.Source.(source.Scripter); ok {
		h.Script = own.Script(statements)
	}
	return nil
}
