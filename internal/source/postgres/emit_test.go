package postgres

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/testing/testenv"
)

var notice = config.Entity{Name: "notice", Events: true}

func TestEmitTakesEveryFormOfPayload(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Apply(notice)
	const payload = `{"n": 12345678901234567890.10}`
	r.DB.Exec(`SET TimeZone = 'Asia/Shanghai';
		SELECT tidings.emit('notice', '5101', '` + payload + `', merge_key => 'a');
		SELECT tidings.emit('notice', '5101', '` + payload + `'::json);
		SELECT tidings.emit('notice', '5101'::varchar, '` + payload + `'::varchar);
		SELECT tidings.emit(payload => jsonb_build_object('n', 12345678901234567890.10), entity => 'notice', scope => '5101',
		deliver_at => '2030-01-01 08:00')`)
	taken := r.Scan(9, nil).List
	require.Len(t, taken, 4)
	for _, c := range taken {
		assert.Equal(t, payload, c.Event.Data)
	}
	assert.Equal(t, "a", taken[0].Event.MergeKey)
	assert.Equal(t, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), taken[3].Event.DeliverAt)
	assert.ErrorContains(t, r.DB.Try(`SELECT tidings.emit('notice', '', '{}', '-infinity')`), "finite")
}

func TestTheRightToEmitIsGrantedAndKept(t *testing.T) {
	t.Parallel()
	r, names := documented(t, 0)
	r.Apply(notice)
	const call = `SELECT tidings.emit('notice', '', '{}')`
	r.DB.Exec(names.Replace("GRANT USAGE ON SCHEMA tidings TO clerk"))
	clerk := r.DB.Session()
	clerk.Exec(names.Replace("SET ROLE clerk"))
	assert.ErrorContains(t, clerk.Try(call), "permission denied for function emit")

	r.DB.Exec(names.Replace(example(t, 3)))
	r.Apply()
	r.Apply(config.Entity{Name: "alert", Events: true}, notice)
	assert.Equal(t, "insert notice "+clerk.Text(call), r.Changes()[0])
	r.DB.Exec(example(t, 2))
	assert.Len(t, r.Changes(), 2)
	assert.ErrorContains(t, clerk.Try("SELECT FROM tidings.change"), "permission denied")
}

func TestADumpKeepsTheEventsThatWait(t *testing.T) {
	t.Parallel()
	r, cluster := newRig(t), testenv.PrivatePostgres(t)
	r.Apply(notice)
	r.DB.Exec(burn)
	r.DB.Exec(`SELECT tidings.emit('notice', '', '{"sent": true}')`)
	r.Changes()
	r.Notify()
	waiting := r.DB.Text(`SELECT tidings.emit('notice', '', '{}')`)
	dump := cluster.Dump(r.DB)
	r.DB = cluster.Database(t)
	cluster.Restore(r.DB, dump)
	reopen(r)
	r.RequireRewound()
	r.StartOver()
	assert.Equal(t, []string{"insert notice " + waiting}, r.Changes())
}
