package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
)

// programCatalog reads the triggers, views and routines of each database once. Through them, a statement writes tables that
// it does not name.
type programCatalog struct {
	source    *Source
	databases map[string]programs
	grants    []string
	denied    map[sqlToken]bool // whether calling a name is denied
}

// programs has the bodies of a database's programs, by name in lower case. One that the user may not read is empty.
type programs struct {
	onWrite map[string][]string // the triggers of a table, or a view's query
	onCall  map[string][]string
}

func newProgramCatalog(s *Source) *programCatalog {
	return &programCatalog{source: s, databases: map[string]programs{}, denied: map[sqlToken]bool{}}
}

func (c *programCatalog) of(ctx context.Context, database string) (programs, error) {
	if p, ok := c.databases[database]; ok {
		return p, nil
	}
	p := programs{onWrite: map[string][]string{}, onCall: map[string][]string{}}
	for _, list := range []struct {
		bodies map[string][]string
		query  string
	}{
		{p.onWrite, "SELECT event_object_table, COALESCE(action_statement, '') FROM information_schema.triggers " +
			"WHERE LEFT(trigger_name, 7) <> 'tidings' AND event_object_schema = "},
		{p.onWrite, "SELECT table_name, COALESCE(view_definition, '') FROM information_schema.views WHERE table_schema = "},
		{p.onCall, "SELECT routine_name, COALESCE(routine_definition, '') FROM information_schema.routines WHERE routine_schema = "},
	} {
		var name, body string
		query := list.query + mysqldb.Literal(strings.ToValidUTF8(database, "?"))
		err := forEachRow(ctx, c.source.db, query, []any{&name, &body}, func() error {
			name = strings.ToLower(name)
			list.bodies[name] = append(list.bodies[name], body)
			return nil
		})
		if err != nil {
			return p, err
		}
	}
	c.databases[database] = p
	return p, nil
}

// showsTriggers reports whether the server lists all of a table's triggers to the user.
func (c *programCatalog) showsTriggers(ctx context.Context, t mysqldb.Table) (shows bool, err error) {
	if c.grants == nil {
		c.grants, err = queryStrings(ctx, c.source.db, "SHOW GRANTS")
	}
	return granted(c.grants, "TRIGGER", t), err
}

// hidesRoutine reports whether a name may be that of a routine which the user cannot see, and not of one of the server's own
// functions. The call is compiled, and never run.
func (c *programCatalog) hidesRoutine(ctx context.Context, name sqlToken) (bool, error) {
	if denied, ok := c.denied[name]; ok {
		return denied, nil
	}
	call := name.text
	if name.quoted || name.qualifier != "" {
		call = mysqldb.Table{Database: name.qualifier, Name: name.text}.String()
	}
	statement, err := c.source.db.PrepareContext(ctx, fmt.Sprintf("SELECT %s()", call))
	if err == nil {
		c.denied[name] = false
		return false, statement.Close()
	}
	if mysqldb.Code(err) == 0 {
		return false, err
	}
	c.denied[name] = mysqldb.Code(err) == errRoutineDenied
	return c.denied[name], nil
}

// programWalk follows a statement through the programs that it may run.
type programWalk struct {
	decoder *logDecoder
	written []mysqldb.Table
	visited map[programName]bool
	hidden  bool // a program could not be read
}

type programName struct {
	mysqldb.Table
	isRoutine bool
}

// tablesWritten returns the names of the tables that a statement may have written. They are not complete if it may have run a
// program that the user cannot read. A database without captured tables is taken to have only the programs that it lists.
func (d *logDecoder) tablesWritten(
	ctx context.Context, database string, effect statementEffect,
) (names []mysqldb.Table, complete bool, err error) {
	w := &programWalk{decoder: d, visited: map[programName]bool{}}
	err = w.follow(ctx, database, effect.written, effect.called)
	return w.written, !w.hidden, err
}

func (w *programWalk) follow(ctx context.Context, database string, written, called sqlTokens) error {
	for _, name := range written.names(database) {
		if err := w.write(ctx, name); err != nil {
			return err
		}
	}
	for i, token := range called {
		for _, name := range called[i : i+1].names(database) {
			if err := w.call(ctx, name, token); err != nil {
				return err
			}
		}
	}
	return nil
}

// enter reports whether a name has yet to be followed. The hub's own tables and function write no captured table.
func (w *programWalk) enter(name programName) bool {
	isOwn := name.Database == w.decoder.source.database && (slices.Contains(ownTables, name.Name) || name.Name == "tidings_emit")
	if isOwn || w.hidden || w.visited[name] || name.Database == "" {
		return false
	}
	w.visited[name] = true
	return true
}

func (w *programWalk) isCaptured(database string) bool { return len(w.decoder.tablesIn(database)) > 0 }

func (w *programWalk) write(ctx context.Context, name mysqldb.Table) error {
	if !w.enter(programName{Table: name}) {
		return nil
	}
	w.written = append(w.written, name)
	if w.isCaptured(name.Database) {
		w.decoder.dismissed[w.decoder.fold(name.Database)] = true
		shows, err := w.decoder.programs.showsTriggers(ctx, name)
		if err != nil {
			return err
		}
		w.hidden = !shows
	}
	p, err := w.decoder.programs.of(ctx, name.Database)
	if err != nil {
		return err
	}
	return w.run(ctx, name.Database, p.onWrite[strings.ToLower(name.Name)])
}

func (w *programWalk) call(ctx context.Context, name mysqldb.Table, token sqlToken) error {
	if !w.enter(programName{Table: name, isRoutine: true}) {
		return nil
	}
	p, err := w.decoder.programs.of(ctx, name.Database)
	if err != nil {
		return err
	}
	bodies := p.onCall[strings.ToLower(name.Name)]
	if !w.isCaptured(name.Database) {
		return w.run(ctx, name.Database, bodies)
	}
	w.decoder.dismissed[w.decoder.fold(name.Database)] = true
	if len(bodies) > 0 {
		return w.run(ctx, name.Database, bodies)
	}
	w.hidden, err = w.decoder.programs.hidesRoutine(ctx, token)
	return err
}

// run takes every name in a program for a table that it writes.
func (w *programWalk) run(ctx context.Context, database string, bodies []string) error {
	for _, body := range bodies {
		if body == "" {
			w.hidden = true
			return nil
		}
		for _, tokens := range readings(body) {
			if err := w.follow(ctx, database, tokens, tokens.calls()); err != nil {
				return err
			}
		}
	}
	return nil
}
