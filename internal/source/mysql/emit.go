package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/schema"
)

const dropEmit = "DROP FUNCTION IF EXISTS tidings_emit"

// emitting is what the user can see of tidings_emit.
type emitting struct {
	version string         // the function's comment; empty without the function
	types   map[string]int // as in source.Emitter; nil without the table
}

func (s *Source) emitting(ctx context.Context) (found emitting, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT COALESCE(MAX(routine_comment), '') FROM information_schema.routines
		WHERE routine_schema = DATABASE() AND routine_name = 'tidings_emit' AND routine_type = 'FUNCTION'`).Scan(&found.version)
	if err != nil {
		return found, err
	}
	var name string
	var typ int
	found.types = map[string]int{}
	err = each(ctx, s.db, "SELECT name, type FROM tidings_event_entity", []any{&name, &typ}, func() error {
		found.types[mysqldb.Literal(name)] = typ
		return nil
	})
	if code := mysqldb.Code(err); code == errNoTable || code == errTableDenied {
		found.types, err = nil, nil
	}
	return found, err
}

// planEmit makes tidings_emit know the entities of events. The function outlives the last of them,
// so that it keeps its grants.
func (s *Source) planEmit(ctx context.Context, entities []source.Entity) (statements []string, err error) {
	found, err := s.emitting(ctx)
	if err != nil {
		return nil, err
	}
	emitter := source.NewEmitter(entities, mysqldb.Literal)
	if found.types == nil && len(emitter.Types) > 0 {
		ddl, err := schema.MySQLCapture.ReadFile("mysql/tidings_event_entity.sql")
		if err != nil {
			return nil, err
		}
		statements = append(statements, strings.TrimSpace(string(ddl)))
	}
	for _, name := range slices.Sorted(maps.Keys(emitter.Types)) {
		if typ := emitter.Types[name]; found.types[name] != typ {
			statements = append(statements, fmt.Sprintf("REPLACE INTO tidings_event_entity VALUES (%s, %d)", name, typ))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found.types)) {
		if emitter.Types[name] == 0 {
			statements = append(statements, "DELETE FROM tidings_event_entity WHERE name = "+name)
		}
	}
	if len(emitter.Types) == 0 {
		return statements, nil
	}
	create, version, err := createEmit(emitter)
	switch found.version {
	case version:
		return statements, err
	case "":
		return append(statements, create), err
	}
	return append(statements, dropEmit, create), err
}

func createEmit(emitter source.Emitter) (statement, version string, err error) {
	var heading, body strings.Builder
	if err := bodies.ExecuteTemplate(&heading, "emit heading", nil); err != nil {
		return "", "", err
	}
	err = bodies.ExecuteTemplate(&body, "emit", emitter)
	version = fmt.Sprintf("Made by tidings apply, version %.6x", sha256.Sum256([]byte(heading.String()+body.String())))
	return heading.String() + " COMMENT " + mysqldb.Literal(version) + "\n" + body.String(), version, err
}

// dropEmitting names only what is there, since dropping anything else takes a privilege too.
func (s *Source) dropEmitting(ctx context.Context) (statements []string, err error) {
	found, err := s.emitting(ctx)
	if found.version != "" {
		statements = append(statements, dropEmit)
	}
	if found.types != nil {
		statements = append(statements, "DROP TABLE IF EXISTS tidings_event_entity")
	}
	return statements, err
}
