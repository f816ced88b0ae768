//go:build unix

package chaos

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/config"
)

// service receives a webhook, and keeps the rows that it is told of. As docs/webhooks.md asks, it drops an id that it has seen.
type service struct {
	failing atomic.Bool

	mu     sync.Mutex
	seen   map[string]bool
	tables map[string]map[string]map[string]string // by entity, key and column
}

func webhookTarget(t *testing.T) target {
	s := &service{seen: map[string]bool{}, tables: map[string]map[string]map[string]string{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return target{reader: s, url: config.URL("webhook+" + server.URL)}
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var message struct {
		Entity string   `json:"entity"`
		Op     string   `json:"op"`
		Key    []string `json:"key"`
		Data   document `json:"data"`
	}
	err := json.UnmarshalRead(r.Body, &message)
	if err != nil || s.failing.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	id, key := r.Header.Get("webhook-id"), strings.Join(message.Key, "|")
	if s.seen[id] {
		return
	}
	s.seen[id] = true
	if message.Op == "delete" {
		delete(s.tables[message.Entity], key)
		return
	}
	if s.tables[message.Entity] == nil {
		s.tables[message.Entity] = map[string]map[string]string{}
	}
	s.tables[message.Entity][key] = message.Data.fields()
}

func (s *service) rows(table string, columns ...string) (rows []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fields := range s.tables[table] {
		rows = append(rows, lineOf(fields, columns))
	}
	return rows
}

func (s *service) probeSerial() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables["pupil"]["0"]["serial"]
}
