//go:build unix

package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const captureConfig = `
store: ${STORE}
hub:
  source: ${SOURCE}
  capture: %s
  tables: {include: ["*"]}
subscribers:
  copy:
    target: ${TARGET}
    rules: [{entity: "*", create: true}]
`

func TestSwitchingCaptureUnderWritesLosesNothing(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *testenv.DB{"postgres": testenv.Postgres, "mariadb": testenv.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			switchCapture(t, open(t))
		})
	}
}

func switchCapture(t *testing.T, source *testenv.DB) {
	target := testenv.Postgres(t)
	source.Exec(`CREATE TABLE seat (id int PRIMARY KEY)`)
	s := testsite.New(t, fmt.Sprintf(captureConfig, "triggers"),
		testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", target.URL))
	process := s.Up()
	s.Wait()
	epoch := s.Status().Hub.Epoch
	converges := func(query string) {
		t.Helper()
		s.Wait()
		require.Equal(t, source.Text(query), target.Text(query))
	}

	var lastID int
	switchUnderWrites := func(kind string) {
		t.Helper()
		writing, stop := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			for sleep.For(writing, 10*time.Millisecond) == nil {
				lastID++
				assert.NoError(t, source.Try(fmt.Sprintf(`INSERT INTO seat (id) VALUES (%d)`, lastID)))
			}
		})
		s.Rewrite(fmt.Sprintf(captureConfig, kind))
		assert.Contains(t, s.Must("apply"), " to "+kind)
		s.Wait()
	}

	switchUnderWrites("log")
	converges(`SELECT id FROM seat ORDER BY id`)
	assert.Contains(t, s.Must("plan"), "Nothing to do")
	assert.Equal(t, status.Reading, s.Status().Hub.SourceLog.Reader)
	assert.Contains(t, s.Must("trace", "seat", "1"), "keeps no list")

	source.Exec(`ALTER TABLE seat ADD COLUMN who varchar(9)`)
	source.Exec(`CREATE TABLE desk (id int PRIMARY KEY)`)
	testenv.Until(t, "the new table is copied", func() bool { return target.Try(`SELECT FROM desk`) == nil })
	source.Exec(`UPDATE seat SET who = 'Ada' WHERE id = 1; INSERT INTO desk VALUES (1)`)
	converges(`SELECT id, who FROM seat ORDER BY id`)
	converges(`SELECT id FROM desk`)

	switchUnderWrites("triggers")
	converges(`SELECT id FROM seat ORDER BY id`)
	assert.Contains(t, s.Must("plan"), "Nothing to do")
	assert.Nil(t, s.Status().Hub.SourceLog)
	assert.Equal(t, epoch, s.Status().Hub.Epoch)
	assert.NotContains(t, process.Log(), "loading afresh")
}

func TestUninstallDropsTheSlotThatAProcessReads(t *testing.T) {
	t.Parallel()
	source := testenv.Postgres(t)
	source.Exec(`CREATE TABLE seat (id int PRIMARY KEY)`)
	s := testsite.New(t, fmt.Sprintf(captureConfig, "log"),
		testsite.Var("STORE", source.URL), testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", testenv.Postgres(t).URL))
	const slots = `SELECT active FROM pg_replication_slots WHERE database = current_database()`
	process := s.Up()
	s.Wait()
	require.Equal(t, "t", source.Text(slots))

	s.Must("uninstall")
	process.Stop()
	assert.Empty(t, source.Text(slots))
	assert.Empty(t, source.Text(`SELECT pubname FROM pg_publication`))
}
