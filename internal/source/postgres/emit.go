package postgres

import (
	"strings"

	"github.com/tidings/tidings/internal/source"
)

// With anycompatible, one function, and so one grant, serves a plain literal, text, json and jsonb.
const createEmit = `CREATE OR REPLACE FUNCTION tidings.emit(entity text, scope text, payload anycompatible, deliver_at timestamptz DEFAULT NULL, merge_key text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS `

// emitSteps makes tidings.emit know the entities of events. It is replaced in place, and outlives
// the last of them, so that it keeps its grants.
func (in installed) emitSteps(entities []source.Entity) ([]step, error) {
	emitter := source.NewEmitter(entities, literal)
	if len(emitter.Types) == 0 && in.emit == "" {
		return nil, nil
	}
	var body strings.Builder
	if err := bodies.ExecuteTemplate(&body, "emit.sql", emitter); err != nil || body.String() == in.emit {
		return nil, err
	}
	st := step{
		statements: []string{createEmit + dollarQuoted(body.String())},
		finding:    source.Finding{Severity: source.Fault, Text: "function tidings.emit is missing or out of date; run tidings apply"},
	}
	if in.emit == "" {
		st.statements = append(st.statements, "REVOKE ALL ON FUNCTION tidings.emit FROM PUBLIC")
	}
	return []step{st}, nil
}
