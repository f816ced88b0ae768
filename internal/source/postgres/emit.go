package postgres

import (
	"strings"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// With anycompatible, one function, and so one grant, accepts a plain literal, text, json and jsonb.
const createEmit = "CREATE OR REPLACE FUNCTION tidings.emit(entity text, scope text, payload anycompatible, " +
	"deliver_at timestamptz DEFAULT NULL, merge_key text DEFAULT NULL)\n" +
	"RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS "

// emitSteps updates tidings.emit to accept the current event entities. The function is replaced in place, and stays when
// the last event entity is removed, so that it keeps its grants.
func (in installed) emitSteps(entities []source.Entity) ([]step, error) {
	emitter := source.NewEmitter(entities, pgdb.Literal)
	if len(emitter.Types) == 0 && in.emit == "" {
		return nil, nil
	}
	var body strings.Builder
	if err := templates.ExecuteTemplate(&body, "emit.sql", emitter); err != nil {
		return nil, err
	}
	if body.String() == in.emit {
		return nil, nil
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
