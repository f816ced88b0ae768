package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/source"
)

// A published table refuses updates and deletes unless it has a replica identity, and FULL is the only one that outlasts its
// keys and indexes. A partition does not inherit it. So the publication lists each table that holds rows by itself, and a table
// enters it in the transaction that makes it FULL. A new partition is outside until then, and no migration can be failed by it.

var _ source.Switcher = (*Source)(nil)

// Capture implements source.Switcher.
func (s *Source) Capture() config.Capture { return s.options.Capture }

func (s *Source) readsLog() bool { return s.options.Capture == config.CaptureLog }

// logCatalog reads the state of log capture. Under triggers, no table is wanted in it.
func (s *Source) logCatalog(ctx context.Context, entities []source.Entity) (c logCatalog, err error) {
	if !s.readsLog() {
		entities = nil
	}
	err = s.transact(ctx, beginRead, func(tx pgx.Tx) error {
		c, err = readLogCatalog(ctx, tx, entities)
		return err
	})
	return c, err
}

var errNameTaken = errors.New("the database has a publication named tidings that tidings did not make; " +
	"rename it with ALTER PUBLICATION tidings RENAME TO another_name")

// publicationFault says why the publication as a whole does not serve, or returns "".
func (l logState) publicationFault() string {
	switch {
	case !l.HasPublication:
		return "publication tidings is missing, so changes are missed; run tidings apply"
	case !l.PublishesAll:
		return "the options of publication tidings were changed, so changes are missed; run tidings apply"
	}
	return ""
}

// publicationSteps creates the publication without tables, or resets its options. The role owns it, so that it can add tables.
func (c logCatalog) publicationSteps(role string) []step {
	options := "(publish = 'insert, update, delete, truncate', publish_via_partition_root = false)"
	if c.Server >= 18_00_00 { // without this, a table with a stored generated column refuses updates under FULL
		options = "(publish = 'insert, update, delete, truncate', publish_via_partition_root = false, publish_generated_columns = stored)"
	}
	st := step{finding: source.Finding{Severity: source.Fault, Text: c.publicationFault()}}
	if !c.HasIdentities {
		st.statements = []string{
			"CREATE TABLE IF NOT EXISTS tidings.replica_identity (relation regclass PRIMARY KEY, identity text NOT NULL, index_name text)",
			"GRANT SELECT, INSERT, UPDATE, DELETE ON tidings.replica_identity TO " + identifier(role),
		}
	}
	if st.finding.Text == "" {
		st.finding = source.Finding{Severity: source.Drift, Text: "table tidings.replica_identity is missing; run tidings apply"}
	}
	switch {
	case !c.HasPublication:
		st.statements = append(st.statements, "DO "+dollarQuoted(fmt.Sprintf(`BEGIN
    CREATE PUBLICATION %[1]s WITH %[2]s;
    COMMENT ON PUBLICATION %[1]s IS %[3]s;
    IF has_database_privilege(%[4]s, current_database(), 'CREATE') THEN
        ALTER PUBLICATION %[1]s OWNER TO %[5]s;
    END IF;
EXCEPTION WHEN duplicate_object THEN NULL;
END`, publicationName, options, pgdb.Literal(publicationComment), pgdb.Literal(role), identifier(role))))
	case !c.PublishesAll:
		st.statements = append(st.statements, "ALTER PUBLICATION "+publicationName+" SET "+options)
	}
	if len(st.statements) == 0 {
		return nil
	}
	return []step{st}
}

// publishSteps publishes the entities' tables. It calls broken for each entity that cannot use the log.
func (c logCatalog) publishSteps(entities []source.Entity, broken func(source.Entity, error) error) (steps []step, err error) {
	for _, t := range c.tables {
		if t.fault() == "" && t.NotFull == "" {
			continue
		}
		var served []source.Entity
		for _, e := range entities {
			if !t.serves(e) {
				continue
			}
			refusal := t.refusal(e)
			if refusal == nil {
				served = append(served, e)
				continue
			}
			if err := broken(e, refusal); err != nil {
				return nil, err
			}
		}
		if len(served) > 0 && t.fault() != "" {
			steps = append(steps, c.publishStep(t, served))
		}
	}
	return steps, nil
}

// publishStep locks out the table's writers, since the log would lack what an open transaction has already written.
func (c logCatalog) publishStep(t logTable, served []source.Entity) step {
	st := step{table: t.Name, finding: source.Finding{Severity: source.Fault, Text: t.fault()}}
	for _, e := range served {
		st.entities = append(st.entities, e.Name)
	}
	switch {
	case t.hasWantedIdentity():
		st.statements = []string{"DO " + dollarQuoted("BEGIN LOCK TABLE ONLY "+t.Name+" IN SHARE MODE; END")}
	case t.NotFull != "":
		st.statements = []string{t.setIdentity("DEFAULT")}
	default:
		st.statements = []string{t.rememberIdentity(), t.setIdentity("FULL")}
	}
	if t.Filtered {
		st.statements = append(st.statements, t.unpublish())
	}
	if t.Membership == 0 || t.Filtered {
		st.statements = append(st.statements, "DO "+dollarQuoted("BEGIN ALTER PUBLICATION "+publicationName+" ADD TABLE ONLY "+t.Name+
			"; EXCEPTION WHEN duplicate_object THEN NULL; END"))
	}
	if t.IsRoot || !c.HasPublication {
		return st
	}
	for _, e := range served { // a partition that has been written to stands for every record
		st.statements = append(st.statements, fmt.Sprintf(
			"INSERT INTO tidings.change (type, entity) SELECT %d, %s WHERE pg_relation_size(%s) > 0",
			source.Update.Type(e.Code), pgdb.Literal(e.Name), pgdb.Literal(t.Name)))
	}
	return st
}

func (t logTable) setIdentity(identity string) string {
	return "ALTER TABLE ONLY " + t.Name + " REPLICA IDENTITY " + identity
}

func (t logTable) unpublish() string {
	return "DO " + dollarQuoted("BEGIN ALTER PUBLICATION "+publicationName+" DROP TABLE ONLY "+t.Name+
		"; EXCEPTION WHEN undefined_object THEN NULL; END")
}

func (t logTable) rememberIdentity() string {
	return `INSERT INTO tidings.replica_identity SELECT oid, relreplident,
    (SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = c.oid AND indisreplident)
FROM pg_class c WHERE oid = ` + pgdb.Literal(t.Name) + `::regclass AND relreplident <> 'f'
ON CONFLICT (relation) DO UPDATE SET identity = excluded.identity, index_name = excluded.index_name`
}

// releaseSteps takes the tables that no entity needs out of the publication, and gives them their earlier replica identities.
func (c logCatalog) releaseSteps() (steps []step) {
	for _, t := range c.tables {
		if len(t.Roots) == 0 {
			steps = append(steps, c.releaseStep(t))
		}
	}
	return steps
}

func (c logCatalog) releaseStep(t logTable) step {
	st := step{table: t.Name}
	if t.Membership != 0 {
		st.statements = append(st.statements, t.unpublish())
	}
	earlier, altered := c.earlier[t.OID]
	if !altered {
		return st
	}
	if identity := earlier.clause(t); identity != "" {
		st.statements = append(st.statements, t.setIdentity(identity))
	}
	st.statements = append(st.statements, "DELETE FROM tidings.replica_identity WHERE relation = "+pgdb.Literal(t.Name)+"::regclass")
	return st
}

// clause returns the identity to go back to. It is empty if someone has set another since, or if another publication needs FULL.
func (e earlierIdentity) clause(t logTable) string {
	switch {
	case t.Identity != identityFull:
		return ""
	case e.Identity == identityIndex && e.Index != "":
		return "USING INDEX " + identifier(e.Index)
	case t.Shared && (e.Identity == identityNothing || len(t.PrimaryKey) == 0):
		return ""
	case e.Identity == identityNothing:
		return "NOTHING"
	}
	return "DEFAULT"
}

// removalSteps removes all of log capture, given a catalog that was read for no entities. The publication goes first,
// so that no reader can make another slot.
func (c logCatalog) removalSteps() (steps []step) {
	if c.HasPublication {
		steps = append(steps, step{statements: []string{"DROP PUBLICATION IF EXISTS " + publicationName}})
	}
	if c.HasPublication || c.HasSlot {
		steps = append(steps, dropSlotStep(c.Slot))
	}
	for _, t := range c.tables {
		t.Membership = 0
		if st := c.releaseStep(t); len(st.statements) > 0 {
			steps = append(steps, st)
		}
	}
	if c.HasIdentities {
		steps = append(steps, step{statements: []string{"DROP TABLE IF EXISTS tidings.replica_identity"}})
	}
	return steps
}

// logSteps plans the log's part of an installation: what goes before the triggers are changed, and what goes after.
func (s *Source) logSteps(
	ctx context.Context, role string, entities []source.Entity, broken func(source.Entity, error) error,
) (create, drop []step, err error) {
	c, err := s.logCatalog(ctx, entities)
	switch {
	case err != nil:
		return nil, nil, err
	case !s.readsLog():
		return nil, c.removalSteps(), nil
	case c.NameTaken:
		return nil, nil, errNameTaken
	}
	tables, err := c.publishSteps(entities, broken)
	return slices.Concat(c.publicationSteps(role), tables), c.releaseSteps(), err
}

// partialLogSteps publishes the tables of the named entities, and releases those that no entity needs.
func (s *Source) partialLogSteps(ctx context.Context, entities, named []source.Entity) ([]step, error) {
	if !s.readsLog() {
		return nil, nil
	}
	c, err := s.logCatalog(ctx, entities)
	if err != nil {
		return nil, err
	}
	if fault := c.publicationFault(); fault != "" {
		return nil, errors.New(fault)
	}
	steps, err := c.publishSteps(named, refuseEntity)
	if err != nil || !c.findsAll(entities) { // a table that has been renamed away may come back
		return steps, err
	}
	return append(steps, c.releaseSteps()...), nil
}

// findsAll reports whether each name that the entities capture stands for a table with rows.
func (c logCatalog) findsAll(entities []source.Entity) bool {
	found := map[string]bool{}
	for _, t := range c.tables {
		for _, name := range t.Roots {
			found[name] = true
		}
	}
	return !slices.ContainsFunc(entities, func(e source.Entity) bool {
		return slices.ContainsFunc(capturedTables(e), func(name string) bool { return !found[name] })
	})
}

func refuseEntity(e source.Entity, err error) error { return fmt.Errorf("entity %s: %w", e.Name, err) }
