package webhook

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	secret   = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"
	urlToken = "token-in-the-url"
)

type request struct {
	header http.Header
	body   string
	at     time.Time
}

// rig is a service that keeps its requests, and a store.
type rig struct {
	*testing.T
	def    config.Subscriber
	db     *testenv.DB
	server *httptest.Server

	mu       sync.Mutex
	requests []request
}

// newRig lets respond answer the nth request, counted from 1.
func newRig(t *testing.T, options config.Webhook, respond func(n int, w http.ResponseWriter)) *rig {
	t.Parallel()
	r := &rig{T: t, db: testenv.Postgres(t)}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		body, _ := io.ReadAll(in.Body)
		assert.Equal(t, "POST /hook?key="+urlToken, in.Method+" "+in.RequestURI)
		r.mu.Lock()
		r.requests = append(r.requests, request{in.Header, string(body), time.Now()})
		n := len(r.requests)
		r.mu.Unlock()
		if respond != nil {
			respond(n, w)
		}
	}))
	t.Cleanup(r.server.Close)
	r.def = config.Subscriber{Name: "bot", Target: config.URL("webhook+" + r.server.URL + "/hook?key=" + urlToken), Webhook: &options}
	return r
}

// open stands for a new process.
func (r *rig) open(site string) *Target {
	ledger, err := postgres.New(r.db.URL)
	require.NoError(r, err)
	t, err := New(r.def, site, ledger)
	require.NoError(r, err)
	r.Cleanup(t.Close)
	require.NoError(r, t.Install(r.Context(), nil))
	return t
}

func (r *rig) received() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

func (r *rig) ids() (ids []string) {
	for _, q := range r.received() {
		ids = append(ids, q.header.Get("webhook-id"))
	}
	return ids
}

func distinct(ids []string) int { return len(slices.Compact(slices.Sorted(slices.Values(ids)))) }

func step(ctx context.Context, t *Target, number int64, writes ...target.Write) ([]target.Refusal, error) {
	tx, err := t.Begin(ctx, "bot", number)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback(ctx)
	refusals, err := tx.Write(ctx, writes)
	if err != nil {
		return nil, err
	}
	return refusals, tx.Commit(ctx, nil, []byte("state"))
}

// insist repeats a step as its workflow would.
func (r *rig) insist(t *Target, number int64, writes ...target.Write) (refusals []target.Refusal) {
	testenv.Until(r.T, "the step", func() bool {
		var err error
		refusals, err = step(r.Context(), t, number, writes...)
		return err == nil
	})
	return refusals
}

func text(s string) wire.Value { return wire.Value{Text: s, Valid: true} }

func students(n int, version int64) target.Write {
	w := target.Write{Table: target.Table{Name: "pupil"}, KeyLen: 1,
		Columns: []wire.Column{{Name: "id", Kind: wire.Int}, {Name: "name", Kind: wire.Text}}}
	for i := range n {
		id := strconv.Itoa(i + 1)
		w.Rows = append(w.Rows, []wire.Value{text(id), text("林一")})
		w.Causes = append(w.Causes, target.Cause{Entity: "student", Key: wire.Key{id}, Scope: "5101/07", Load: 1, Version: version})
	}
	return w
}

func TestSignatureMatchesTheReferenceLibraries(t *testing.T) {
	key, ok := config.Secret("whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").SigningKey()
	require.True(t, ok)
	assert.Equal(t, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
		sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)))
}

func TestRequestsAreSignedEnvelopes(t *testing.T) {
	r := newRig(t, config.Webhook{Secret: secret, OldSecret: "whsec_YWJjZGVmZ2hpamFiY2RlZmdoaWphYmNk"}, nil)
	removal, event := students(1, 43), students(1, 44)
	removal.Action, removal.Columns, removal.Rows[0] = target.Delete, removal.Columns[:1], removal.Rows[0][:1]
	event.Causes[0].Event = true
	_, err := step(t.Context(), r.open("edu"), 0, students(1, 42), removal, event)
	require.NoError(t, err)

	const common = `"entity": "student", "key": ["1"], "scope": "5101/07"`
	want := []string{
		`{"type": "pupil.upsert", "op": "upsert", "version": 42, "data": {"id": 1, "name": "林一"}, ` + common + `}`,
		`{"type": "pupil.delete", "op": "delete", "version": 43, "data": {"id": 1}, ` + common + `}`,
		`{"type": "pupil.event", "op": "event", "version": 44, "data": {"id": 1, "name": "林一"}, ` + common + `}`,
	}
	require.Len(t, r.received(), len(want))
	for i, q := range r.received() {
		assert.JSONEq(t, want[i], q.body)
		id, stamp := q.header.Get("webhook-id"), q.header.Get("webhook-timestamp")
		assert.Regexp(t, `^msg_[0-9a-f]{32}$`, id)
		seconds, _ := strconv.Atoi(stamp)
		assert.InDelta(t, q.at.Unix(), seconds, 60)
		assert.Equal(t, sign([]byte("012345678901234567890123"), id, stamp, []byte(q.body))+" "+
			sign([]byte("abcdefghijabcdefghijabcd"), id, stamp, []byte(q.body)),
			q.header.Get("webhook-signature"))
	}
	assert.Equal(t, 3, distinct(r.ids()))
}

func TestAFailedStepResumesWhereItStopped(t *testing.T) {
	r := newRig(t, config.Webhook{}, func(n int, w http.ResponseWriter) {
		if status := map[int]int{3: http.StatusUnprocessableEntity, 700: http.StatusBadGateway}[n]; status != 0 {
			http.Error(w, "no 林一 for "+urlToken, status)
		}
	})
	_, err := step(t.Context(), r.open("edu"), 0, students(1200, 1))
	require.ErrorContains(t, err, "502")
	assert.NotContains(t, err.Error(), "林一")

	refusals := r.insist(r.open("edu"), 0, students(1200, 1))
	assert.Equal(t, []target.Refusal{{Row: 2, Reason: "the service answered 422 Unprocessable Entity: no 林一 for xxxxx"}}, refusals)
	ids := r.ids()
	require.Len(t, ids, 1201)
	assert.Equal(t, ids[699], ids[700], "a repeat keeps its id")
	assert.Equal(t, 1200, distinct(ids))
	assert.Equal(t, "0", r.db.Text("SELECT count(*) FROM tidings_target.note"), "receipts go with the commit")
}

func TestAnInterruptedStepKeepsItsProgressAndItsRate(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	r := newRig(t, config.Webhook{Rate: "5/s"}, func(n int, _ http.ResponseWriter) {
		if n == 3 {
			interrupt()
		}
	})
	first, second, start := r.open("edu"), r.open("edu"), time.Now()
	_, err := step(ctx, first, 0, students(6, 1))
	require.ErrorIs(t, err, context.Canceled)
	r.insist(second, 0, students(6, 1))
	assert.Equal(t, 6, distinct(r.ids()))
	assert.LessOrEqual(t, len(r.ids()), 7, "only the request in flight repeats")
	for i, q := range r.received() {
		assert.GreaterOrEqual(t, q.at.Sub(start), time.Duration(i)*200*time.Millisecond)
	}
}

func TestRacingWorkersSendEachRowOnce(t *testing.T) {
	r := newRig(t, config.Webhook{}, nil)
	workers, errs := []*Target{r.open("edu"), r.open("edu"), r.open("edu")}, make([]error, 3)
	var group sync.WaitGroup
	for i, worker := range workers {
		group.Go(func() { _, errs[i] = step(t.Context(), worker, 0, students(1100, 1)) })
	}
	group.Wait()
	assert.ElementsMatch(t, []bool{false, true, true}, []bool{
		errors.Is(errs[0], target.ErrStale), errors.Is(errs[1], target.ErrStale), errors.Is(errs[2], target.ErrStale)})
	assert.Len(t, r.ids(), 1100)
	assert.Equal(t, 1100, distinct(r.ids()))
}

func TestAnOlderStateNeverFollowsANewerOne(t *testing.T) {
	r := newRig(t, config.Webhook{}, nil)
	hook := r.open("edu")
	tx, err := hook.Begin(t.Context(), "bot", 0)
	require.NoError(t, err)
	_, err = tx.Write(t.Context(), []target.Write{students(1, 2)})
	require.NoError(t, err)
	r.insist(hook, 0, students(1, 1))
	r.insist(hook, 1, students(1, 2))
	require.Len(t, r.received(), 1)
	assert.Contains(t, r.received()[0].body, `"version":2`)
}

func TestRetryingAParkedRecordSendsOnlyItsRefusedRow(t *testing.T) {
	r := newRig(t, config.Webhook{}, func(n int, w http.ResponseWriter) {
		if n == 2 {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	hook, w := r.open("edu"), students(3, 1)
	w.Causes[1], w.Causes[2] = w.Causes[0], w.Causes[0]
	assert.Len(t, r.insist(hook, 0, w), 1)
	assert.Empty(t, r.insist(hook, 1, w))
	assert.Equal(t, r.ids()[1:2], r.ids()[3:])
}

func TestAnEventThatExpiresInTheQueueIsNotSent(t *testing.T) {
	r := newRig(t, config.Webhook{}, nil)
	w := students(3, 1)
	w.Causes[0].Expires, w.Causes[1].Expires = time.Now().Add(time.Hour), time.Now()
	assert.Equal(t, []target.Refusal{{Row: 1, Reason: "the event has expired"}}, r.insist(r.open("edu"), 0, w))
	assert.Len(t, r.received(), 2)
}

func TestRetryAfterHoldsEveryProcess(t *testing.T) {
	r := newRig(t, config.Webhook{}, func(n int, w http.ResponseWriter) {
		if n == 1 {
			w.Header().Set("Retry-After", "4")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	_, err := step(t.Context(), r.open("edu"), 0, students(1, 1))
	require.ErrorContains(t, err, "429")
	r.insist(r.open("edu"), 0, students(1, 1))
	got := r.received()
	require.Len(t, got, 2)
	assert.GreaterOrEqual(t, got[1].at.Sub(got[0].at), 4*time.Second)
}

func TestAGoneServiceIsLeftAloneUntilTheURLChanges(t *testing.T) {
	r := newRig(t, config.Webhook{}, func(_ int, w http.ResponseWriter) { w.WriteHeader(http.StatusGone) })
	for range 2 {
		_, err := step(t.Context(), r.open("edu"), 0, students(1, 1))
		require.ErrorContains(t, err, "410 Gone")
	}
	assert.Len(t, r.received(), 1)

	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer other.Close()
	r.def.Target = config.URL("webhook+" + other.URL)
	_, err := step(t.Context(), r.open("edu"), 0, students(1, 1))
	assert.NoError(t, err)
}

func TestRedirectsAndOutagesStallWithoutNamingTheURL(t *testing.T) {
	r := newRig(t, config.Webhook{Secret: secret}, func(_ int, w http.ResponseWriter) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
	stalls := func(site, reason string) {
		_, err := step(t.Context(), r.open(site), 0, students(1, 1))
		require.ErrorContains(t, err, reason)
		assert.NotRegexp(t, urlToken+"|/hook|whsec", err.Error())
	}
	stalls("a", "redirects are not followed")
	assert.Len(t, r.received(), 1)
	r.server.Close()
	stalls("b", "out of reach")

	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	r.def.Target = config.URL("webhook+" + untrusted.URL + "/hook?key=" + urlToken)
	stalls("c", "SSL_CERT_FILE")
}

func TestARefusalQuotesNoPasswordThatTheServiceEchoes(t *testing.T) {
	s, err := newService(config.Subscriber{Target: "webhook+https://bot:open-sesame@service.invalid/hook"})
	require.NoError(t, err)
	assert.Equal(t, ": bad xxxxx in Basic xxxxx", s.quote([]byte("bad open-sesame in Basic Ym90Om9wZW4tc2VzYW1l")))
}

func TestASilentServiceTimesOut(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	r := newRig(t, config.Webhook{Timeout: config.Duration(50 * time.Millisecond)}, func(int, http.ResponseWriter) { <-release })
	_, err := step(t.Context(), r.open("edu"), 0, students(1, 1))
	assert.ErrorContains(t, err, "no answer within 50ms")
}

func TestASlowRequestKeepsItsTurnBusy(t *testing.T) {
	release := make(chan struct{})
	answer := sync.OnceFunc(func() { close(release) })
	defer answer()
	r := newRig(t, config.Webhook{Timeout: config.MaxWebhookTimeout}, func(int, http.ResponseWriter) { <-release })
	hook, done := r.open("edu"), make(chan error, 1)
	go func() {
		_, err := step(t.Context(), hook, 0, students(1, 1))
		done <- err
	}()
	testenv.Until(t, "the request arrives", func() bool { return len(r.received()) == 1 })
	arrived := r.db.Text(`SELECT now()`)
	testenv.Until(t, "the lease is kept alive", func() bool {
		return r.db.Text(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'tidings target'
			AND state = 'idle in transaction' AND query_start > '`+arrived+`'`) == "1"
	})
	answer()
	assert.NoError(t, <-done)
}

func TestSitesShareAStoreWithoutMeeting(t *testing.T) {
	r := newRig(t, config.Webhook{}, nil)
	r.insist(r.open("edu"), 0, students(1, 1))
	r.insist(r.open("health"), 0, students(1, 1))
	assert.Equal(t, 2, distinct(r.ids()))
}

func TestNothingCanBeReadBack(t *testing.T) {
	hook := newRig(t, config.Webhook{}, nil).open("edu")
	_, _, err := hook.Keys(t.Context(), target.Table{}, "", 1)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	tx, err := hook.Begin(t.Context(), "bot", 0)
	require.NoError(t, err)
	_, err = tx.Compare(t.Context(), students(1, 1))
	assert.ErrorContains(t, err, "nothing to verify")
}
