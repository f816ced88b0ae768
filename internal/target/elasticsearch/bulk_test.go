package elasticsearch_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// behind returns the rig as seen through a proxy that wants a password and a path. The hook sees each
// bulk request for the rig's index, and reports whether it has answered it.
func (r rig) behind(password string, hook func(http.ResponseWriter, *http.Request) bool) rig {
	cluster, err := url.Parse(strings.TrimPrefix(string(testenv.OpenSearch(r)), "opensearch+"))
	require.NoError(r, err)
	forward := httputil.NewSingleHostReverseProxy(cluster)
	proxy := httptest.NewServer(http.StripPrefix("/search", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, given, _ := request.BasicAuth(); given != "p@ss" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if request.URL.Path != "/"+r.name+"/_bulk" || !hook(w, request) {
			forward.ServeHTTP(w, request)
		}
	})))
	r.Cleanup(proxy.Close)
	return r.through(config.URL("elasticsearch+http://writer:" + password + "@" + proxy.Listener.Addr().String() + "/search/"))
}

func TestAStaleRequestUnderWayOverwritesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request(t, "PUT", "/"+r.name, `{"settings":{"gc_deletes":"0s"}}`)
	r.write(r.cards(target.Upsert, "changed", "1", "same", "1", "deleted", "1", "kept", "1"))

	arrived, release, outcome := make(chan bool, 9), make(chan bool), make(chan error)
	loser := r.behind("p%40ss", func(http.ResponseWriter, *http.Request) bool { arrived <- true; return <-release }).begin()
	w := r.cards(target.Upsert, "changed", "0", "same", "0", "deleted", "0", "new", "0")
	go func() {
		_, err := loser.Write(t.Context(), []target.Write{w, r.cards(target.Delete, "kept", "")})
		outcome <- err
	}()
	<-arrived
	r.write(r.cards(target.Upsert, "changed", "2", "same", "1", "new", "2"), r.cards(target.Delete, "deleted", ""))
	close(release)
	require.ErrorIs(t, <-outcome, target.ErrStale)
	require.ErrorIs(t, loser.Commit(t.Context(), nil, nil), target.ErrStale)
	for id, want := range map[string]string{"changed": "2", "same": "1", "new": "2", "kept": "1"} {
		assert.Equal(t, `{"id":"`+id+`","info":`+want+"}", r.source(id))
	}
	assert.Empty(t, r.source("deleted"))
}

func TestAnotherWritersChangeIsNotLost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	meanwhile := sync.OnceFunc(func() { request(t, "PUT", "/"+r.name+"/_doc/1", `{"own":true}`) })
	r = r.behind("p%40ss", func(http.ResponseWriter, *http.Request) bool { meanwhile(); return false })
	assert.Empty(t, r.write(r.cards(target.Upsert, "1", "7")))
	assert.Equal(t, `{"id":"1","info":7,"own":true}`, r.source("1"))
}

func TestNotesLeftByALoserAreReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	keys := []string{"set", "unset"}
	winner := r.begin()
	_, err := winner.LedgerEntries(t.Context(), "v", keys)
	require.NoError(t, err)

	// A commit that ends between its entries and its checkpoint.
	require.NoError(t, r.begin().Commit(t.Context(),
		[]target.LedgerEntry{{Namespace: "v", Key: "set", Value: []byte{0}}, {Namespace: "v", Key: "unset", Value: []byte{0}}}, nil))
	request(t, "DELETE", "/tidings-ledger/_doc/checkpoint%2F"+r.name, "")

	require.NoError(t, winner.Commit(t.Context(),
		[]target.LedgerEntry{{Namespace: "v", Key: "set", Value: []byte{1}}, {Namespace: "v", Key: "unset"}}, nil))
	values, err := r.begin().LedgerEntries(t.Context(), "v", keys)
	require.NoError(t, err)
	assert.Equal(t, [][]byte{{1}, nil}, values)
}

func TestABusyClusterIsAskedAgain(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	r := newRig(t).behind("p%40ss", func(w http.ResponseWriter, _ *http.Request) bool {
		switch tries.Add(1) {
		case 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			_, _ = io.WriteString(w, `{"items":[{"create":{"status":429,"error":{"type":"rejected_execution_exception"}}}]}`)
		default:
			return false
		}
		return true
	})
	assert.Empty(t, r.write(r.cards(target.Upsert, "1", "7")))
	assert.Equal(t, `{"id":"1","info":7}`, r.source("1"))
}

func TestOnlyTheDocumentThatIsTooLargeIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t).behind("p%40ss", func(w http.ResponseWriter, request *http.Request) bool {
		if request.ContentLength > 1000 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
		return request.ContentLength > 1000
	})
	half, whole := `"`+strings.Repeat("z", 600)+`"`, `"`+strings.Repeat("z", 1200)+`"`
	refusals := r.write(r.cards(target.Upsert, "1", half, "2", half, "3", whole, "4", half))
	require.Len(t, refusals, 1)
	assert.Equal(t, 2, refusals[0].Row)
	for _, id := range []string{"1", "2", "4"} {
		assert.Contains(t, r.source(id), half)
	}
}

func TestAnAnswerThatProvesNothingIsAnError(t *testing.T) {
	t.Parallel()
	for answer, problem := range map[string]string{"{}": "does not cover every document", "<html>": "check the URL"} {
		r := newRig(t).behind("p%40ss", func(w http.ResponseWriter, _ *http.Request) bool { _, _ = io.WriteString(w, answer); return true })
		_, err := r.begin().Write(t.Context(), []target.Write{r.cards(target.Upsert, "1", "7")})
		assert.ErrorContains(t, err, problem)
	}
	_, err := newRig(t).behind("hunter2", nil).to.Plan(t.Context(), nil)
	require.ErrorContains(t, err, "check the user and the password")
	assert.NotContains(t, err.Error(), "hunter2")
}
