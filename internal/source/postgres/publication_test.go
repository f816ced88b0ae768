package postgres

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const (
	identitiesQuery = `SELECT string_agg(relname || ' ' || relreplident::text, ', ' ORDER BY relname) FROM pg_class
		WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace`
	leftoversQuery = `SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), count(*) FROM pg_publication`
)

// publishedRig installs log capture without a slot, whose creation would wait for the transactions of other tests.
func publishedRig(t *testing.T, tables string, defs ...config.Entity) (*sourcetest.Rig, *Source) {
	fromLog := engine
	fromLog.Capture = config.CaptureLog
	r := sourcetest.NewRig(t, fromLog, testenv.Postgres(t))
	r.DB.Exec(tables)
	r.Describe(defs...)
	require.NoError(t, r.Source.Install(t.Context(), r.Entities))
	require.Empty(t, r.Plan())
	require.Empty(t, r.Findings(source.Fault))
	return r, r.Source.(*Source)
}

func TestPublicationFailsNoWriteAndIsUndone(t *testing.T) {
	t.Parallel()
	key := []string{"id"}
	r, _ := publishedRig(t, `
		CREATE TABLE bare (id int); CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); CREATE TABLE keyed (id int PRIMARY KEY);
		CREATE TABLE "No'ne" (id int PRIMARY KEY); ALTER TABLE "No'ne" REPLICA IDENTITY NOTHING;
		CREATE TABLE indexed (id int NOT NULL UNIQUE); ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id_key;
		CREATE TABLE kept (id int NOT NULL UNIQUE); ALTER TABLE kept REPLICA IDENTITY USING INDEX kept_id_key;
		CREATE TABLE parted (id int) PARTITION BY LIST (id)`,
		config.Entity{Name: "bare", Key: key}, config.Entity{Name: "deferred"}, config.Entity{Name: "keyed"},
		config.Entity{Name: "none", Table: `"No'ne"`}, config.Entity{Name: "indexed", Key: key}, config.Entity{Name: "kept", Key: key},
		config.Entity{Name: "parted", Key: key})
	r.DB.Exec(`ALTER TABLE keyed DROP CONSTRAINT keyed_pkey; ALTER TABLE indexed DROP CONSTRAINT indexed_id_key;
		ALTER TABLE bare ADD twice int GENERATED ALWAYS AS (id * 2) STORED;
		CREATE TABLE part PARTITION OF parted DEFAULT; CREATE TABLE heir () INHERITS (keyed);
		INSERT INTO heir VALUES (2); UPDATE keyed SET id = 3`)
	for _, e := range r.Entities {
		r.DB.Exec(strings.ReplaceAll("INSERT INTO @ VALUES (1); UPDATE @ SET id = id + 1; DELETE FROM @", "@", e.Table))
	}
	assert.Equal(t, "0", r.DB.Text("SELECT count(*) FROM pg_trigger WHERE NOT tgisinternal"))

	triggers := r.Open(source.Options{URL: r.DB.URL, Hub: "edu", Capture: config.CaptureTriggers})
	require.NoError(t, triggers.(source.Switcher).InstallBeside(t.Context(), r.Entities))
	assert.Equal(t, "0|1", r.DB.Text(leftoversQuery))
	require.NoError(t, triggers.Install(t.Context(), r.Entities))
	assert.Equal(t, "0|0", r.DB.Text(leftoversQuery))
	assert.Equal(t, "No'ne n, bare d, deferred d, heir d, indexed d, kept i, keyed d, part d", r.DB.Text(identitiesQuery))
}

func TestNewPartitionsArePublishedByTheHub(t *testing.T) {
	t.Parallel()
	r, s := publishedRig(t, "CREATE TABLE seat (id int PRIMARY KEY) PARTITION BY LIST (id)", config.Entity{Name: "seat"})
	before := r.Stamps()["seat"]
	r.DB.Exec("CREATE TABLE empty PARTITION OF seat FOR VALUES IN (1)")
	require.NoError(t, s.Maintain(t.Context(), r.Entities))
	assert.False(t, r.Stamps()["seat"].NeedsResync(before))
	assert.Equal(t, "0", r.DB.Text("SELECT count(*) FROM tidings.change"))

	r.DB.Exec("CREATE TABLE used PARTITION OF seat FOR VALUES IN (2); INSERT INTO seat VALUES (2)")
	assert.Contains(t, r.Stamps()["seat"].Fault, "public.used is not in publication")
	require.NoError(t, s.Maintain(t.Context(), r.Entities))
	assert.Equal(t, "seat|NULL", r.DB.Text("SELECT entity, cid FROM tidings.change"))
	assert.Empty(t, r.Plan())

	before = r.Stamps()["seat"]
	r.DB.Exec("ALTER TABLE seat DETACH PARTITION used")
	assert.True(t, r.Stamps()["seat"].NeedsResync(before))
	require.NoError(t, s.InstallSome(t.Context(), r.Entities, []string{"seat"}))
	assert.Equal(t, "empty f, used d", r.DB.Text(identitiesQuery))
}

func TestDamageToThePublicationIsAFault(t *testing.T) {
	t.Parallel()
	r, s := publishedRig(t, "CREATE TABLE seat (id int PRIMARY KEY)", config.Entity{Name: "seat"})
	for _, damage := range []string{
		"ALTER PUBLICATION tidings DROP TABLE seat", "ALTER PUBLICATION tidings SET (publish = 'insert')", "DROP PUBLICATION tidings",
		"ALTER TABLE seat REPLICA IDENTITY DEFAULT", "ALTER TABLE seat REPLICA IDENTITY NOTHING",
	} {
		before := r.Stamps()["seat"]
		r.DB.Exec(damage)
		require.NoError(t, s.Maintain(t.Context(), r.Entities))
		r.DB.Exec("DELETE FROM seat")
		assert.Contains(t, r.Stamps()["seat"].Fault, "run tidings apply", damage)
		assert.Contains(t, r.Findings(source.Fault), "run tidings apply", damage)
		require.NoError(t, s.Install(t.Context(), r.Entities))
		missedChanges := !strings.HasSuffix(damage, "DEFAULT")
		assert.Equal(t, missedChanges, r.Stamps()["seat"].NeedsResync(before), damage)
	}
}

func TestTablesThatCannotBeFullOrLogged(t *testing.T) {
	t.Parallel()
	r, s := publishedRig(t, "CREATE TABLE seat (id int PRIMARY KEY, who text); CREATE UNLOGGED TABLE draft (id int PRIMARY KEY)")
	r.Describe(config.Entity{Name: "draft"})
	assert.ErrorContains(t, s.Install(t.Context(), r.Entities), "ALTER TABLE public.draft SET LOGGED")

	obstacle := "CREATE PUBLICATION theirs FOR TABLE seat (id)"
	switch version := r.DB.Text("SHOW server_version_num"); {
	case version < "15":
		t.Skip("this server has no column lists")
	case version >= "18":
		obstacle = "ALTER TABLE seat ADD twice int GENERATED ALWAYS AS (id * 2) VIRTUAL"
	}
	r.Describe(config.Entity{Name: "seat"})
	require.NoError(t, s.Install(t.Context(), r.Entities))
	r.DB.Exec(obstacle)
	require.NoError(t, s.Maintain(t.Context(), r.Entities))
	r.DB.Exec("UPDATE seat SET who = 'an'")
	assert.Empty(t, r.Plan())
	assert.Empty(t, r.Stamps()["seat"].Fault)
	r.Describe(config.Entity{Name: "seat", Critical: []string{"who"}})
	assert.ErrorContains(t, s.Install(t.Context(), r.Entities), "old values of (who)")
}

func TestGeneratedColumnThatTheLogLacksIsARisk(t *testing.T) {
	t.Parallel()
	r, _ := publishedRig(t, "CREATE TABLE seat (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)",
		config.Entity{Name: "seat", Critical: []string{"twice"}})
	isLogged := r.DB.Text("SHOW server_version_num") >= "18"
	assert.Equal(t, !isLogged, strings.Contains(r.Findings(source.Risk), "generated column twice"))
}

func TestAnotherPublicationOfTheSameNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE PUBLICATION tidings")
	r.Seat()
	fromLog := r.Open(source.Options{URL: r.DB.URL, Hub: "edu", Capture: config.CaptureLog})
	assert.ErrorIs(t, fromLog.Install(t.Context(), r.Entities), errNameTaken)
	require.NoError(t, r.Source.Uninstall(t.Context()))
	assert.Equal(t, "0|1", r.DB.Text(leftoversQuery))
}

func TestLogCaptureWithTheLeastPrivileges(t *testing.T) {
	t.Parallel()
	for n, name := range []string{"installs", "only runs"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, names := documented(t, n)
			r.DB.Exec(names.Replace("SET ROLE school_owner; CREATE TABLE school.everyone PARTITION OF school.student DEFAULT; RESET ROLE"))
			address, err := url.Parse(string(r.DB.URL))
			require.NoError(t, err)
			address.User = url.UserPassword(names.Replace("tidings_hub"), "...")
			r.Engine.Capture = config.CaptureLog
			r.Source = r.Open(source.Options{URL: config.URL(address.String()), Hub: "edu"})
			grant := names.Replace("ALTER ROLE tidings_hub REPLICATION")
			assert.Contains(t, r.Findings(source.Fault), grant)
			r.DB.Exec(grant)
			if name == "only runs" {
				r.DB.Exec(strings.Join(r.Plan(), ";\n"))
			}
			require.NoError(t, r.Source.Install(t.Context(), r.Entities))
			r.StartOver()
			assert.Empty(t, r.Findings(source.Fault))
			r.DB.Exec("INSERT INTO school.student VALUES (1, 'an', 4000000000)")
			assert.Equal(t, []string{"1|an|4000000000"}, r.Live("student"))
			if name == "installs" {
				require.NoError(t, r.Source.Uninstall(t.Context()), "while the reader is connected")
				assert.Equal(t, "0|0", r.DB.Text(leftoversQuery))
				_, err = r.Source.(*Source).LogOrigin(t.Context())
				assert.ErrorContains(t, err, "run tidings apply")
			}
		})
	}
}

func TestSlotWaitsForOpenTransactionsAndIsReplaced(t *testing.T) {
	t.Parallel()
	db := testenv.PrivatePostgres(t, "max_slot_wal_keep_size=0").Database(t)
	r := sourcetest.NewRig(t, engine, db)
	s := r.Open(source.Options{URL: db.URL, Hub: "edu", Capture: config.CaptureLog}).(*Source)
	require.NoError(t, s.Install(t.Context(), nil))
	open := db.Session()
	open.Exec("BEGIN; SELECT pg_current_xact_id()")
	_, err := s.logOrigin(t.Context(), time.Now().Add(200*time.Millisecond))
	require.ErrorContains(t, err, "the oldest is process")
	assert.Equal(t, "0|1", db.Text(leftoversQuery))
	open.Exec("COMMIT")

	origin, err := s.LogOrigin(t.Context())
	require.NoError(t, err)
	retained, err := s.RetainedLog(t.Context(), origin)
	require.NoError(t, err)
	assert.Positive(t, retained)
	for range 2 {
		db.Exec("SELECT pg_current_xact_id(), pg_switch_wal()")
		db.Exec("CHECKPOINT")
	}
	require.Equal(t, "lost", db.Text("SELECT wal_status FROM pg_replication_slots"))
	_, err = s.LogOrigin(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "reserved", db.Text("SELECT wal_status FROM pg_replication_slots"))
	require.NoError(t, s.AbandonLog(t.Context()))
	assert.Equal(t, "0|1", db.Text(leftoversQuery))
}

func TestServerFindingsNameTheRemedy(t *testing.T) {
	t.Parallel()
	for host, remedies := range map[string][]string{
		"":         {"ALTER SYSTEM SET wal_level = logical", "slots = 4", "senders = 4", "CREATE ON DATABASE shop TO hub"},
		"rds":      {"rds.logical_replication to 1", "GRANT rds_replication TO hub"},
		"cloudsql": {"cloudsql.logical_decoding to on", "ALTER ROLE hub REPLICATION"},
		"azure":    {"server parameter wal_level to logical", "max_slot_wal_keep_size is unlimited"},
	} {
		server := logServer{Role: "hub", Database: "shop", Host: host, WALLevel: "replica", KeepsAnyWAL: true}
		text := joinEach(server.findings(logState{}), "\n", func(_ int, f source.Finding) string { return f.Text })
		for _, remedy := range remedies {
			assert.Contains(t, text, remedy)
		}
	}
}
