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

// emitState is what the user can see of tidings_emit.
type emitState struct {
	version string         // the function's comment; empty without the function
	types   map[string]int // as in source.Emitter; nil without the table
}

func (s *Source) emitState(ctx context.Context) (found emitState, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT COALESCE(MAX(routine_comment), '') FROM information_schema.routines
		WHERE routine_schema = DATABASE() AND routine_name = 'tidings_emit' AND routine_type = 'FUNCTION'`).Scan(&found.version)
	if err != nil {
		return found, err
	}
	var name string
	var typ int
	found.types = map[string]int{}
	err = forEachRow(ctx, s.db, "SELECT name, type FROM tidings_event_entity", []any{&name, &typ}, func() error {
		found.types[mysqldb.Literal(name)] = typ
		return nil
	})
	if code := mysqldb.Code(err); code == errNoTable || code == errTableDenied {
		found.types = nil
		return found, nil
	}
	return found, err
}

// planEmit updates tidings_emit to accept the current event entities. The function stays when the last of them is
// removed, so that it keeps its grants.
func (s *Source) planEmit(ctx context.Context, entities []source.Entity) (statements []string, err error) {
	found, err := s.emitState(ctx)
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
	if err != nil {
		return nil, err
	}
	switch found.version {
	case version:
		return statements, nil
	case "":
		return append(statements, create), nil
	}
	return append(statements, dropEmit, create), nil
}

func createEmit(emitter source.Emitter) (statement, version string, err error) {
	var heading, body strings.Builder
	if err := templates.ExecuteTemplate(&heading, "emit heading", nil); err != nil {
		return "", "", err
	}
	err = templates.ExecuteTemplate(&body, "emit", emitter)
	version = fmt.Sprintf("Made by tidings apply, version %.6x", sha256.Sum256([]byte(heading.String()+body.String())))
	return heading.String() + " COMMENT " + mysqldb.Literal(version) + "\n" + body.String(), version, err
}

// planDropEmit drops only the objects that exist, since even DROP IF EXISTS takes a privilege.
func (s *Source) planDropEmit(ctx context.Context) (statements []string, err error) {
	found, err := s.emitState(ctx)
	if found.version != "" {
		statements = append(statements, dropEmit)
	}
	if found.types != nil {
		statements = append(statements, "DROP TABLE IF EXISTS tidings_event_entity")
	}
	return statements, err
}
