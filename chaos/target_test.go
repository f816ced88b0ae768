//go:build unix

package chaos

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// reader reads a target without any of tidings' code.
type reader interface {
	// rows returns a line for each row, with "|" between the columns and NULL as "NULL".
	rows(table string, columns ...string) []string
	// probeSerial returns the serial of the probe's row, or "" if that is missing.
	probeSerial() string
}

// target is where one subscriber writes.
type target struct {
	reader
	url    config.URL
	prefix string      // before the name of each table
	create bool        // it takes "create: true"
	db     *testenv.DB // nil unless it has SQL
	engine *engine     // likewise
}

var targetEngines = []string{"postgresql", "mariadb", "sqlite", "redis", "webhook", "mysql", "opensearch"}

// startTargets starts an engine's server, if it has one. The function gives each subscriber a target of its own there.
func startTargets(t *testing.T, name string) (*localserver.Process, func() target) {
	made := 0
	switch name {
	case "sqlite":
		return nil, func() target { return sqlTarget(testenv.SQLite(t), sqlite) }
	case "webhook":
		return nil, func() target { return webhookTarget(t) }
	case "redis":
		server, err := localserver.StartRedis(t.Context(), localserver.Options{})
		testenv.Own(t, server, err)
		return server.Process, func() target {
			made++
			return redisTarget(t, server.URL(made))
		}
	case "opensearch":
		server, err := localserver.StartOpenSearch(t.Context(), localserver.Options{})
		testenv.Own(t, server, err)
		return server.Process, func() target {
			made++
			prefix := fmt.Sprint("copy", made, "-")
			indexes := searchReader{t: t, base: "http://" + server.Address + "/" + prefix}
			return target{reader: indexes, url: server.URL(), prefix: prefix, create: true}
		}
	}
	server := startSQLServer(t, name)
	return server.process, func() target { return sqlTarget(server.database(t), server.engine) }
}

func sqlTarget(db *testenv.DB, e *engine) target {
	db.Exec(e.tables)
	return target{reader: sqlReader{db: db}, url: db.URL, create: true, db: db, engine: e}
}

type sqlReader struct{ db *testenv.DB }

func (s sqlReader) rows(table string, columns ...string) []string {
	return linesOf(s.db, `SELECT `+strings.Join(columns, ", ")+` FROM `+table)
}

func (s sqlReader) probeSerial() string { return s.db.Text(`SELECT serial FROM pupil WHERE id = 0`) }

func linesOf(db *testenv.DB, query string) []string {
	return strings.FieldsFunc(db.Text(query), func(c rune) bool { return c == '\n' })
}

func redisTarget(t *testing.T, url config.URL) target {
	options, err := redis.ParseURL(string(url))
	require.NoError(t, err)
	options.ReadTimeout = -1
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return target{reader: redisReader{t: t, client: client}, url: url}
}

type redisReader struct {
	t      *testing.T
	client *redis.Client
}

func (r redisReader) rows(table string, columns ...string) (rows []string) {
	ctx := r.t.Context()
	keys, err := r.client.Keys(ctx, table+":*").Result()
	require.NoError(r.t, err)
	for _, key := range keys {
		fields, err := r.client.HGetAll(ctx, key).Result()
		require.NoError(r.t, err)
		rows = append(rows, lineOf(fields, columns))
	}
	return rows
}

func (r redisReader) probeSerial() string {
	return r.client.HGet(r.t.Context(), "pupil:0", "serial").Val()
}

func lineOf(fields map[string]string, columns []string) string {
	values := make([]string, len(columns))
	for i, name := range columns {
		value, found := fields[name]
		if !found {
			value = "NULL"
		}
		values[i] = value
	}
	return strings.Join(values, "|")
}

// document is a row as JSON, with every digit of its numbers.
type document map[string]jsontext.Value

// fields returns the text of each value that is not null.
func (d document) fields() map[string]string {
	fields := map[string]string{}
	for name, value := range d {
		switch value.Kind() {
		case 'n':
		case '"':
			text, _ := jsontext.AppendUnquote(nil, value) // the decoder has checked it
			fields[name] = string(text)
		default:
			fields[name] = string(value)
		}
	}
	return fields
}

type searchReader struct {
	t    *testing.T
	base string // an index's URL, without its table
}

// get reports whether the cluster has answered. After a restart it does not until its shards have recovered.
func (s searchReader) get(path string, answer any) bool {
	response, err := http.Get(s.base + path)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode == http.StatusOK && json.UnmarshalRead(response.Body, answer) == nil
}

func (s searchReader) rows(table string, columns ...string) (rows []string) {
	var answer struct {
		Hits struct {
			Hits []struct {
				Source document `json:"_source"`
			} `json:"hits"`
		} `json:"hits"`
	}
	testenv.Until(s.t, "the index of "+table+" is read", func() bool {
		return s.get(table+"/_refresh", &struct{}{}) && s.get(table+"/_search?size=10000", &answer)
	})
	for _, hit := range answer.Hits.Hits {
		rows = append(rows, lineOf(hit.Source.fields(), columns))
	}
	return rows
}

func (s searchReader) probeSerial() string {
	var probe document
	if !s.get("pupil/_source/0", &probe) {
		return ""
	}
	return probe.fields()["serial"]
}
