package mysql

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// statementEffect is what a logged statement may have done, as far as its text tells.
type statementEffect struct {
	unknown   bool
	defined   sqlTokens // tables that it created, emptied, altered, renamed or dropped
	ensured   sqlTokens // a table that it created unless it existed
	written   sqlTokens // tables and views whose rows it wrote
	called    sqlTokens
	databases sqlTokens // those that it dropped
	programs  sqlTokens // triggers, views and routines that it dropped or replaced
}

func (e statementEffect) runsPrograms() bool { return len(e.written)+len(e.called) > 0 }

var (
	programKinds = []string{"TRIGGER", "VIEW", "FUNCTION", "PROCEDURE", "PACKAGE"}

	// harmlessVerbs start the statements that change no row.
	harmlessVerbs = []string{
		"BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "XA", "GRANT", "REVOKE", "SET", "FLUSH", "ANALYZE", "OPTIMIZE",
		"INSTALL", "UNINSTALL",
	}
)

func effectOf(ts sqlTokens) statementEffect {
	if len(ts) == 0 {
		return statementEffect{}
	}
	verb, rest := ts[0], ts[1:]
	switch {
	case verb.is("SET") && rest.startsWith("STATEMENT"):
		_, statement := rest.cut("FOR")
		return effectOf(statement)
	case verb.is("ANALYZE") && rest.skip("FORMAT", "JSON").startsWith("INSERT", "REPLACE", "UPDATE", "DELETE"): // MariaDB runs it
		return effectOf(rest.skip("FORMAT", "JSON"))
	case verb.is(harmlessVerbs...):
		return statementEffect{}
	case verb.is("TRUNCATE"):
		return statementEffect{defined: rest.skip("TABLE").first()}
	case verb.is("RENAME") && rest.startsWith("USER"):
		return statementEffect{}
	case verb.is("RENAME", "REPAIR"):
		return statementEffect{defined: rest}
	case verb.is("CREATE", "ALTER", "DROP"):
		return definitionEffect(verb, rest)
	case verb.is("INSERT", "REPLACE"):
		target := rest.skip("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO")
		return statementEffect{written: target.first(), called: target.calls()}
	case verb.is("LOAD"):
		_, target := rest.cut("TABLE")
		return statementEffect{written: target.first(), called: target.calls()}
	case verb.is("UPDATE"):
		tables, _ := rest.cut("SET")
		return statementEffect{written: tables, called: ts.calls()}
	case verb.is("DELETE"):
		tables, _ := rest.cut("WHERE")
		return statementEffect{written: tables.skip("FROM"), called: ts.calls()}
	case verb.is("WITH"):
		return statementEffect{written: rest, called: ts.calls()}
	case verb.is("SELECT", "DO", "CALL"): // a function that writes is logged as a SELECT of it
		return statementEffect{called: ts.calls()}
	}
	return statementEffect{unknown: true}
}

// definitionEffect reads what follows CREATE, ALTER or DROP.
func definitionEffect(verb sqlToken, ts sqlTokens) (effect statementEffect) {
	removes := !verb.is("CREATE") || ts.startsWith("OR")
	ts = ts.skip("OR", "REPLACE", "ONLINE", "IGNORE")
	if len(ts) == 0 {
		return effect
	}
	kind := ts[0]
	named := ts[1:].skip("IF", "NOT", "EXISTS")
	switch {
	case kind.is("DATABASE", "SCHEMA"):
		if removes && !verb.is("ALTER") {
			effect.databases = named.first()
		}
	case kind.is("TEMPORARY"):
	case !kind.is("TABLE", "TABLES"):
		_, program := ts.cut(programKinds...)
		if removes {
			effect.programs = program.skip("IF", "EXISTS").first()
		}
	case verb.is("DROP"):
		effect.defined = named
	case verb.is("ALTER"):
		// A partition is exchanged with or converted to a TABLE.
		_, other := named.cut("TABLE")
		_, renamed := named.cut("RENAME")
		effect.defined = slices.Concat(named.first(), other.first(), renamed.skip("TO", "AS").first())
	case named.contains("SELECT"):
		effect.defined = named.first()
		effect.called = named.calls()
	case ts[1:].startsWith("IF"):
		effect.ensured = named.first()
	default:
		effect.defined = named.first()
	}
	return effect
}

// statement returns the changes of a logged statement, which ran with a default database. It shows no rows, so the entities
// that it may have touched are read again.
func (d *logDecoder) statement(ctx context.Context, database, text string) ([]source.Change, error) {
	var touched []*loggedTable
	var everything, redefined bool
	for _, tokens := range readings(text) {
		effect := effectOf(tokens)
		if effect.runsPrograms() {
			written, complete, err := d.tablesWritten(ctx, database, effect)
			if err != nil {
				return nil, err
			}
			touched = append(touched, d.tablesNamed(written)...)
			everything = everything || !complete
		} else if tokens.startsWith("CREATE", "ALTER", "DROP", "RENAME", "GRANT", "REVOKE") {
			d.programs = newProgramCatalog(d.source)
		}
		defined := d.tablesNamed(effect.defined.names(database))
		for _, dropped := range effect.databases {
			defined = append(defined, d.tablesIn(dropped.text)...)
		}
		touched = append(touched, defined...)
		redefined = redefined || len(defined) > 0 || len(d.tablesNamed(effect.ensured.names(database))) > 0
		everything = everything || effect.unknown

		// An earlier statement may have run this program, and been judged when the server no longer had it.
		for _, program := range effect.programs.names(database) {
			everything = everything || d.dismissed[d.fold(program.Database)]
			delete(d.dismissed, d.fold(program.Database))
		}
	}
	changes := d.rereadTables(touched...)
	if everything {
		changes = d.rereadAll()
	}
	if redefined { // its foreign keys may have changed too
		return changes, d.load(ctx)
	}
	return changes, nil
}

func (d *logDecoder) tablesNamed(names []mysqldb.Table) (tables []*loggedTable) {
	for _, name := range names {
		for _, t := range d.tablesIn(name.Database) {
			if d.mayName(name.Name, t.name.Name) {
				tables = append(tables, t)
			}
		}
	}
	return tables
}

func (d *logDecoder) tablesIn(database string) (tables []*loggedTable) {
	for _, t := range d.tables {
		if d.mayName(database, t.name.Database) {
			tables = append(tables, t)
		}
	}
	return tables
}

// mayName allows for a statement in the client's character set, where a name outside ASCII cannot be compared.
func (d *logDecoder) mayName(written, name string) bool {
	if !utf8.ValidString(written) {
		return !isASCII(name)
	}
	return d.fold(written) == d.fold(name)
}
