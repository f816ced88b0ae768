package elasticsearch_test

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/elasticsearch"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestAnIndexThatLeavesFieldsOutOfItsSourceIsRefused(t *testing.T) {
	t.Parallel()
	for _, source := range []string{`{"excludes":["own"]}`, `{"includes":["id","info"]}`, `{"enabled":false}`} {
		r := newRig(t)
		request(t, "PUT", "/"+r.name+".v1", `{"aliases":{"`+r.name+`":{}},"mappings":{"_source":`+source+`}}`)
		request(t, "PUT", "/"+r.name+"/_doc/1", `{"own":"theirs"}`)
		_, err := r.to.Describe(t.Context(), r.name)
		require.ErrorAs(t, err, new(target.UnfitError), source)
		_, err = r.begin().Write(t.Context(), []target.Write{r.cards(target.Upsert, "1", "7")})
		require.ErrorContains(t, err, "_source")
		request(t, "POST", "/"+r.name+"/_refresh", "")
		assert.Contains(t, request(t, "GET", "/"+r.name+"/_count?q=own:theirs", ""), `"count":1`)
	}
}

func TestTheDeletionOfAnIndexIsNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request(t, "PUT", "/"+r.name, "")
	w := r.cards(target.Upsert, "1", "7")
	var err error
	w.Table, err = r.to.Describe(t.Context(), r.name)
	require.NoError(t, err)
	request(t, "DELETE", "/"+r.name, "")
	_, err = r.begin().Write(t.Context(), []target.Write{w})
	require.ErrorIs(t, err, target.ErrNoTable)
	table, err := r.to.Describe(t.Context(), r.name)
	require.NoError(t, err)
	assert.Equal(t, target.Absent, table.Presence)
}

// The proxy stands in for Elasticsearch 9.2, which hides vectors unless it is asked for them.
func TestAnOwnersVectorSurvivesAWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request(t, "PUT", "/"+r.name+"/_doc/1", `{"vector":[0.5,1.5],"_inference_fields":{"info":"of the old text"}}`)
	cluster, err := url.Parse(strings.TrimPrefix(string(testenv.OpenSearch(t)), "opensearch+"))
	require.NoError(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) {
		p.SetURL(cluster)
		query := p.Out.URL.Query()
		if strings.HasSuffix(p.In.URL.Path, "/_mget") && query.Get("_source_exclude_vectors") != "false" {
			query.Set("_source_excludes", "vector")
		}
		query.Del("_source_exclude_vectors")
		p.Out.URL.RawQuery = query.Encode()
	}})
	t.Cleanup(proxy.Close)
	assert.Empty(t, r.through(config.URL("elasticsearch+"+proxy.URL)).write(r.cards(target.Upsert, "1", "7")))
	assert.Equal(t, `{"id":"1","info":7,"vector":[0.5,1.5]}`, r.source("1"))
}

func TestRowsAreOnDiskBeforeTheLedgerCountsThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request(t, "PUT", "/"+r.name, `{"settings":{"translog":{"durability":"async","sync_interval":"1h"}}}`)
	r.write(r.cards(target.Upsert, "1", "7"))
	assert.Contains(t, request(t, "GET", "/"+r.name+"/_stats/flush?filter_path=_all.primaries", ""), `"total":1,`)
}

func TestAURLNamesAnAuthorityAndAKey(t *testing.T) {
	t.Parallel()
	const key = "hunter2+/A=="
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "ApiKey "+key || request.URL.RawQuery != "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	plan := func(address string) error {
		to, err := elasticsearch.New(config.URL("elasticsearch+" + address))
		if err != nil {
			return err
		}
		defer to.Close()
		_, err = to.Plan(t.Context(), nil)
		return err
	}
	require.NoError(t, plan(server.URL+"?ca="+ca+"&api_key="+key))
	require.NoError(t, plan(server.URL+"/?ca="+ca+"&api_key="+url.QueryEscape(key)))
	host := server.Listener.Addr().String()
	for address, problem := range map[string]string{
		server.URL + "?api_key=" + key:                "unknown authority",
		server.URL + "?ca=" + ca + "&api_key=hunter2": "its api_key",
		server.URL + "?ca=missing.pem&api_key=" + key: "in PEM",
		server.URL + "?" + key:                        "the known ones are",
		"https://user@" + host + "?api_key=" + key:    "keep one of the two",
		"http://" + host + "?ca=" + ca:                "has no effect",
	} {
		err := plan(address)
		require.ErrorContains(t, err, problem)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
