package postgres

import (
	"context"

	"github.com/tidings/tidings/internal/source"
)

// Lacking implements source.Privileged.
func (s *Source) Lacking(ctx context.Context, entities []source.Entity) ([]string, error) {
	steps, err := s.steps(ctx, entities)
	if err != nil || len(steps) == 0 {
		return nil, s.wrapError(err)
	}
	var tables []string
	for _, st := range steps {
		if st.table != "" {
			tables = append(tables, st.table)
		}
	}
	var missing []string
	// The TRIGGER privilege is not enough, as only an owner may ENABLE ALWAYS or drop a trigger.
	err = s.pool.QueryRow(ctx, `SELECT ARRAY(
		SELECT format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user)
		WHERE (to_regnamespace('tidings') IS NULL OR $2 AND `+ownPublication+` IS NULL)
			AND NOT has_database_privilege(current_database(), 'CREATE')
		UNION ALL
		SELECT format('the rights of the owner of %s: GRANT %I TO %I', string_agg(DISTINCT name, ', '), pg_get_userbyid(owner),
		current_user) FROM (
			SELECT 'schema tidings', nspowner FROM pg_namespace WHERE nspname = 'tidings'
			UNION ALL
			SELECT 'publication tidings', pubowner FROM pg_publication WHERE oid = `+ownPublication+`
			UNION ALL
			SELECT 'table ' || name, relowner FROM unnest($1::text[]) name JOIN pg_class ON oid = to_regclass(name)
		) owned(name, owner) WHERE NOT pg_has_role(owner, 'USAGE') GROUP BY owner)`, tables, s.readsLog()).Scan(&missing)
	return missing, s.wrapError(err)
}
